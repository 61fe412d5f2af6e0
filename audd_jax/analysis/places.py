"""Where on the face a token, or a cell of the last residual stage, lies."""

import numpy as np
from jaxtyping import Float

from audd_jax.models.hybrid import TRUNK_STRIDE, Architecture
from audd_jax.models.resnet import FAMILIES


def cell_centres(architecture: Architecture) -> np.ndarray:
    """Along either axis, from 0 to 1 of the image: the middles of the receptive fields.

    These are not the middles of a regular grid. Even padding centres a cell on the first of its
    16 pixels and SAME padding on the last, which at 64 px is an eighth of the face.
    """
    offset = TRUNK_STRIDE - 1 if FAMILIES[architecture.trunk].standardised else 0
    size = architecture.image_size
    return (np.arange(offset, size, TRUNK_STRIDE) + 0.5) / size


def spread_over_face(
    grids: Float[np.ndarray, "*maps cells cells"], architecture: Architecture, side: int
) -> Float[np.ndarray, "*maps side side"]:
    """Bilinear: each cell's value fades to zero one stride from its centre."""
    distances = (np.arange(side)[:, None] + 0.5) / side - cell_centres(architecture)
    shares = np.maximum(1 - np.abs(distances) * architecture.image_size / TRUNK_STRIDE, 0)
    return shares @ grids @ shares.T

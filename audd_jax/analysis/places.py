"""Where on the face a token, or a cell of the last residual stage, lies."""

import numpy as np
from jaxtyping import Float

from audd_jax.models.architecture import Architecture


def cell_centres(architecture: Architecture) -> np.ndarray:
    """Along either axis, from 0 to 1 of the image: the middles of the receptive fields."""
    pixels = architecture.first_cell + architecture.stride * np.arange(architecture.cells)
    return pixels / architecture.image_size


def spread_over_face(
    grids: Float[np.ndarray, "*maps cells cells"], architecture: Architecture, side: int
) -> Float[np.ndarray, "*maps side side"]:
    """Bilinear: each cell's value fades to zero one stride from its centre."""
    distances = (np.arange(side)[:, None] + 0.5) / side - cell_centres(architecture)
    shares = np.maximum(1 - np.abs(distances) * architecture.cells, 0)
    return shares @ grids @ shares.T

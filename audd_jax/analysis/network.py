"""Looking inside the detector by its hooks: each block's output, and Grad-CAM."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from audd_jax.models.architecture import SITES, Architecture
from audd_jax.models.detector import Detector, Landmarks
from audd_jax.models.hybrid import Hooks
from audd_jax.models.parameters import Params
from audd_jax.models.preprocessing import Crops, central_view
from audd_jax.models.transformer import Tokens
from audd_jax.ops import Maps


class Features(NamedTuple):
    blocks: list[Float[Any, "faces features"]]  # each site's output, averaged over space
    final: Float[Any, "faces features"]  # what the AU classifier reads


def features(
    detector: Detector, params: Params, crops: Crops, landmarks: Landmarks | None
) -> Features:
    blocks: list = []

    def after_stage(site: int, maps: Maps) -> Maps:
        blocks.append(maps.mean(axis=(1, 2), dtype=jnp.float32))
        return maps

    def after_block(site: int, tokens: Tokens) -> Tokens:
        blocks.append(tokens.mean())
        return tokens

    inputs, hooks = central_view(detector, crops, landmarks), Hooks(after_stage, after_block)
    final = detector.bind({"params": params}).features(*inputs, hooks)
    return Features(blocks if detector.architecture.network == "hybrid" else [final], final)


def grad_cam(
    detector: Detector, given: tuple[Params, Array], crops: Crops, landmarks: Landmarks | None
) -> Float[Array, "batch rows columns"]:
    """Returns evidence for the sum of some logits. Each map peaks at 1, or is 0.

    `given` is the parameters and a mark for each AU. The evidence is that in the trunk's last
    stage, where attention has not yet moved it or, without stages, in the last block's input.
    """
    (params, explained), sizes = given, detector.architecture
    inputs, seen = central_view(detector, crops, landmarks), []

    def total(shift: Array) -> tuple[Array, Array]:
        def perturbed(x: Array) -> Array:
            seen.append(x + shift.reshape(x.shape) if shift.ndim else x)
            return seen[-1]

        def after_stage(site: int, maps: Maps) -> Maps:
            return perturbed(maps) if site == len(sizes.stage_depths) - 1 else maps

        def after_block(site: int, tokens: Tokens) -> Tokens:
            here = site == SITES - 2 and not sizes.stage_depths
            return tokens.with_cells(perturbed(tokens.cells)) if here else tokens

        logits = detector.bind({"params": params})(*inputs, Hooks(after_stage, after_block))
        maps = seen[-1].reshape(len(crops), sizes.cells, sizes.cells, -1)
        return (logits * explained[None]).sum(), maps

    # Faces don't affect each other, so one gradient of the sum holds each face's own.
    zeros = jnp.zeros(jax.eval_shape(total, jnp.zeros(()))[1].shape)
    gradients, maps = jax.grad(total, has_aux=True)(zeros)
    # Other networks weigh each cell differently, so their mean would light up unread cells.
    if sizes.network == "hybrid":
        gradients = gradients.mean(axis=(1, 2), keepdims=True)
    heat = jax.nn.relu((gradients * maps).sum(axis=-1))
    peak = heat.max(axis=(1, 2), keepdims=True)
    return heat / jnp.where(peak > 0, peak, 1)


def cell_centres(architecture: Architecture) -> np.ndarray:
    """Returns the middles of the receptive fields along either axis, from 0 to 1 of the image."""
    pixels = architecture.first_cell + architecture.stride * np.arange(architecture.cells)
    return pixels / architecture.image_size


def spread_over_face(
    grids: Float[np.ndarray, "*maps cells cells"], architecture: Architecture, side: int
) -> Float[np.ndarray, "*maps side side"]:
    """Spreads bilinearly: each cell's value fades to zero one stride from its centre."""
    # The face is drawn as the usual span shows it, of which a model may see less.
    positions = (
        ((np.arange(side)[:, None] + 0.5) / side - 0.5) * Architecture.span / architecture.span
    )
    distances = positions + 0.5 - cell_centres(architecture)
    shares = np.maximum(1 - np.abs(distances) * architecture.cells, 0)
    return shares @ grids @ shares.T

"""Looking inside the detector: what each block puts out, and Grad-CAM."""

from collections.abc import Callable
from functools import partial
from operator import itemgetter
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from audd_jax.evaluation.scoring import Crops, central_view
from audd_jax.models.architecture import HYBRID
from audd_jax.models.detector import Detector
from audd_jax.models.drop_units import pool_channels, pool_tokens
from audd_jax.models.parameters import Params
from audd_jax.models.products import Maps

_PIXELS_PER_BATCH = 4 * 224**2
_LARGEST_BATCH = 16


class Features(NamedTuple):
    """MARL's networks have one block, their embeddings, and no tokens."""

    blocks: list[Float[np.ndarray, "faces features"]]  # each of up to six, averaged over space
    token_means: list[Float[np.ndarray, "faces tokens"]]  # what each TD-Unit reads
    final: Float[np.ndarray, "faces features"]  # what the AU classifier reads


def features(detector: Detector, params: Params, faces: Crops) -> Features:
    return Features(*_in_batches(partial(_features, detector, params), faces))


def grad_cam(
    detector: Detector, params: Params, faces: Crops, explained: Float[np.ndarray, "faces aus"]
) -> Float[np.ndarray, "faces rows columns"]:
    """Evidence for the sum of the logits that `explained` marks. Each map peaks at 1, or is 0."""
    return _in_batches(partial(_grad_cam, detector, params), faces, explained.astype(np.float32))


@jax.jit(static_argnums=0)
def _features(detector: Detector, params: Params, faces: Crops) -> Any:
    bound = detector.bind({"params": params})
    maps, centres = central_view(detector, *faces)
    if detector.architecture.network != HYBRID:
        embeddings = bound.features(maps, centres)
        return [embeddings], [], embeddings
    backbone, blocks, token_means = bound.backbone, [], []
    for stage in backbone.stages:
        maps = stage(maps)
        blocks.append(pool_channels(maps))
    tokens = backbone.embed(maps)
    for block in backbone.blocks:
        tokens = block(tokens)
        blocks.append(tokens.mean(axis=1))
        token_means.append(pool_tokens(tokens[:, detector.architecture.class_tokens :]))
    return blocks, token_means, backbone.norm(tokens).mean(axis=1)


@jax.jit(static_argnums=0)
def _grad_cam(
    detector: Detector, params: Params, faces: Crops, explained: Float[Array, "batch aus"]
) -> Float[Array, "batch rows columns"]:
    """At the trunk's last stage: attention has not yet moved evidence between places.

    DINOv2 has no stage, so there it is at the patches' tokens as the last block takes them.
    """
    bound, shape = detector.bind({"params": params}), detector.architecture
    backbone = bound.backbone
    images, centres = central_view(detector, *faces)
    maps = backbone.trunk(images).astype(jnp.float32)
    if shape.class_tokens:
        tokens = backbone.blocks[1](backbone.blocks[0](backbone.embed(maps)))
        spared, cells = jnp.split(tokens, [shape.class_tokens], axis=1)
        maps = cells.reshape(len(maps), shape.cells, shape.cells, -1)

    def describe(maps: Maps) -> Array:
        if not shape.class_tokens:
            return backbone.describe(maps, centres)
        tokens = jnp.concatenate([spared, maps.reshape(cells.shape)], axis=1)
        return backbone.norm(backbone.blocks[-1](tokens)).mean(axis=1)

    # Faces don't affect each other, so one gradient of the sum holds each face's own.
    gradient = jax.grad(lambda maps: (bound.head(describe(maps)) * explained).sum())(maps)
    # MARL weighs each place differently, so its averaged gradient would light up unread places.
    if shape.network == HYBRID:
        gradient = gradient.mean(axis=(1, 2), keepdims=True)
    heat = jax.nn.relu((gradient * maps).sum(axis=-1))
    peak = heat.max(axis=(1, 2), keepdims=True)
    return heat / jnp.where(peak > 0, peak, 1)


def _in_batches(function: Callable[..., Any], faces: Crops, *others: np.ndarray) -> Any:
    """Every batch is filled to one size, so `function` compiles once."""
    count, size = faces[0].shape[:2]
    batch_size = min(max(_PIXELS_PER_BATCH // size**2, 1), _LARGEST_BATCH)
    batches = np.resize(np.arange(count), (-(-count // batch_size), batch_size))
    results = [function(*jax.tree.map(itemgetter(rows), (faces, *others))) for rows in batches]
    return jax.tree.map(lambda *parts: np.concatenate(parts)[:count], *jax.device_get(results))

"""Grad-CAM on a detector whose weights are set by hand, so that its evidence is known."""

from dataclasses import replace

import flax.linen as nn
import jax
import numpy as np
import pytest
from scipy.special import logit

from audd_jax.analysis import network
from audd_jax.analysis.network import cell_centres, spread_over_face
from audd_jax.evaluation.scoring import score_frames
from audd_jax.models.hybrid import Hybrid
from audd_jax.models.parameters import parameter_shapes
from audd_jax.ops.numerics import Numerics
from audd_jax.protocol import select
from audd_jax.settings.loading import build_detector
from data_pipelines.storage.dataset import open_dataset
from tests.tiny import tiny_config

AUS = (1, 2, 4, 6, 12)
RED, GREEN = (255, 0, 0), (0, 255, 0)


@pytest.fixture(scope="module")
def detector():
    return build_detector(tiny_config(aus=AUS, **{"model.levelled": False}))


def filled(module, value):
    shapes = parameter_shapes(module)
    return jax.tree_util.tree_map_with_path(
        lambda path, leaf: (
            np.ones(leaf.shape, np.float32)
            if path[-1].key in ("scale", "running_var")
            else np.float32(value(leaf.shape))
        ),
        shapes,
    )


@pytest.fixture(scope="module")
def params(detector):
    """Red anywhere means AU2 and speaks against AU4; green means AU12. Nothing else counts."""
    params = filled(detector, np.zeros)
    backbone, head = params["backbone"], params["head"]["kernel"]
    for colour in (0, 1):
        backbone["stages_0"]["stem"]["conv"]["kernel"][3, 3, colour, colour] = 1
        for stage in ("stages_1", "stages_2"):
            backbone[stage]["unit_0"]["shortcut"]["conv"]["kernel"][0, 0, colour, colour] = 1
        backbone["projection"]["kernel"][colour, [colour, colour + 2]] = 1, -1
    backbone["positions"][..., 4:6] = 10, -10  # a steady variance keeps LayerNorm nearly linear
    head[0, AUS.index(2)], head[0, AUS.index(4)], head[1, AUS.index(12)] = 1, -1, 1
    return params


def face(brows, mouth):
    pixels = np.full((48, 48, 3), 90, np.uint8)
    pixels[10:19, 10:38], pixels[31:39, 14:34] = brows, mouth
    return pixels


def maps(detector, params, pixels, *groups):
    framed, compiled = (
        np.pad([pixels], ((0, 0), (3, 3), (3, 3), (0, 0))),
        jax.jit(network.grad_cam, static_argnums=0),
    )
    marks = [np.isin(AUS, group).astype(np.float32) for group in groups]
    grids = np.concatenate([compiled(detector, (params, mark), framed, None) for mark in marks])
    return spread_over_face(grids, detector.architecture, 48)


def upper_share(heat):
    return heat[:24].sum() / heat.sum()


def test_au2_lies_on_the_upper_face_and_au12_on_the_lower(detector, params):
    au2, au12, both = maps(detector, params, face(RED, GREEN), [2], [12], [2, 12])
    assert upper_share(au2) > 0.8
    assert upper_share(au12) < 0.2
    assert both[16, 24] > 0.9 and both[32, 24] > 0.9


def test_the_map_follows_the_evidence_when_it_moves(detector, params):
    au2, au12 = maps(detector, params, face(GREEN, RED), [2], [12])
    assert upper_share(au2) < 0.2
    assert upper_share(au12) > 0.8
    (turned,) = maps(detector, params, face(RED, GREEN).transpose(1, 0, 2), [2])
    assert turned[:, :24].sum() / turned.sum() > 0.8


def test_no_evidence_and_evidence_against_leave_the_map_empty(detector, params):
    np.testing.assert_array_equal(maps(detector, params, face(RED, GREEN), [1], [4]), 0)


def test_the_features_are_those_that_evaluation_classifies(detector, data_dir):
    rng = np.random.default_rng(0)
    params = filled(detector, lambda shape: rng.normal(0, 0.1, shape))
    frames = select(open_dataset(data_dir, "right"), tiny_config(), "test")  # 30: not a whole batch
    features = score_frames(detector, params, frames, network.features)
    logits = features.final @ params["head"]["kernel"] + params["head"]["bias"]
    expected = logit(score_frames(detector, params, frames))
    np.testing.assert_allclose(logits, expected, atol=expected.std(axis=0).min() / 3)
    assert [block.shape for block in features.blocks] == [(30, n) for n in (8, 16, 32, 16, 16, 16)]


@pytest.mark.parametrize("trunk", ["resnet18", "resnet50"])
def test_cells_lie_at_the_middle_of_the_pixels_that_they_see(detector, trunk):
    shape = replace(detector.architecture, trunk=trunk, stem_width=2, image_size=256)
    backbone, rng = Hybrid(shape, Numerics(platform="any")), np.random.default_rng(0)
    bound = backbone.bind({"params": filled(backbone, lambda size: rng.uniform(0, 0.1, size))})

    def without_norms(call, args, kwargs, context):
        """GroupNorm would let every pixel reach every cell."""
        return args[0] if context.module.name == "norm" else call(*args, **kwargs)

    def cell(maps):
        for stage in bound.stages:
            maps = stage(maps)
        return maps[:, 8, 8].sum()

    with nn.intercept_methods(without_norms):
        reach = jax.jit(jax.grad(cell))(rng.uniform(size=(8, 256, 256, 3)).astype(np.float32))
    seen = np.flatnonzero(np.abs(reach).sum(axis=(0, 2, 3)))
    assert (seen[0] + seen[-1] + 1) / 2 == pytest.approx(256 * cell_centres(shape)[8], abs=1)

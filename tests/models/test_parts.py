from dataclasses import replace

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest

from audd_jax.models.architecture import BASE, SMALL
from audd_jax.models.detector import Detector
from audd_jax.models.drop_units import reverse_gradient
from audd_jax.models.parameters import initialise, parameter_shapes
from audd_jax.models.preprocessing import probabilities
from audd_jax.ops import attend, convolve, dot, gelu, max_pool
from audd_jax.ops.cpu.winograd import convolve_3x3
from audd_jax.ops.numerics import Numerics, choose_numerics

CPU = Numerics(platform="cpu")


def normal(*shape):
    return np.random.default_rng(sum(shape)).standard_normal(shape, np.float32)


def value_and_cotangents(function, *inputs):
    def both(*inputs):
        value, pull_back = jax.vjp(function, *inputs)
        return value, *pull_back(jnp.asarray(normal(*value.shape), value.dtype))

    with jax.default_matmul_precision("highest"):
        return jax.jit(both)(*inputs)


def assert_same(fast, plain, *inputs, tolerance):
    pairs = zip(*(value_and_cotangents(f, *inputs) for f in (fast, plain)), strict=True)
    for ours, theirs in pairs:
        error = np.linalg.norm(np.float32(ours) - theirs)
        assert error <= tolerance * np.linalg.norm(theirs)


@pytest.mark.parametrize(("architecture", "count"), [(BASE, 97_896_266), (SMALL, 3_418_570)])
def test_parameter_counts(architecture, count):
    shapes = parameter_shapes(Detector(architecture, tuple(range(10))))
    assert sum(leaf.size for leaf in jax.tree.leaves(shapes)) == count


def test_reversal_is_the_identity_with_a_negated_scaled_gradient():
    x = normal(3, 4)
    value, gradient = jax.value_and_grad(lambda x: (reverse_gradient(x, 0.25) ** 2).sum())(x)
    assert value == pytest.approx((x**2).sum())
    np.testing.assert_allclose(gradient, -0.25 * 2 * x, rtol=1e-6)


@pytest.mark.parametrize("sides", [(8, 8), (7, 14), (1, 3)])
def test_winograd_equals_the_direct_convolution(sides):
    def direct(x, kernel):
        layout = ("NHWC", "HWIO", "NHWC")
        return jax.lax.conv_general_dilated(x, kernel, (1, 1), "SAME", dimension_numbers=layout)

    assert_same(
        lambda *given: convolve_3x3(*given, CPU),
        direct,
        normal(2, *sides, 5),
        normal(3, 3, 5, 6),
        tolerance=1e-5,
    )


@pytest.mark.parametrize(
    ("size", "stride", "padding"), [(7, 2, (3, 3)), (3, 2, (0, 1)), (3, 1, (1, 1))]
)
def test_convolving_by_patches_equals_the_direct_convolution(size, stride, padding):
    def on(platform):
        return lambda x, kernel: convolve(x, kernel, stride, padding, Numerics(platform=platform))

    assert_same(
        on("cpu"), on("other"), normal(2, 8, 6, 3), normal(size, size, 3, 4), tolerance=1e-6
    )


@pytest.mark.parametrize(
    ("size", "inputs", "stride", "padding"),
    [(3, 64, 1, (1, 1)), (3, 3, 2, (0, 1)), (1, 64, 1, (0, 0))],
    ids=["strips", "patches", "a plain product"],
)
def test_bfloat16_convolutions_of_small_integers_are_exact_to_the_second_order(
    size, inputs, stride, padding
):
    def derivatives(convolution):
        def pulled_back(x, kernel, cotangent):
            value, pull_back = jax.vjp(convolution, x, kernel)
            return value, *pull_back(cotangent)

        def twice(*arrays):
            first, pull_back = jax.vjp(pulled_back, *arrays)
            return *first, *pull_back(arrays[2:] + arrays[:2])

        shapes = (2, 4, 6, inputs), (size, size, inputs, 5), (2, 4 // stride, 6 // stride, 5)
        return jax.jit(twice)(*(normal(*shape).round() for shape in shapes))

    def direct(x, kernel):
        layout = ("NHWC", "HWIO", "NHWC")
        return jax.lax.conv_general_dilated(
            x, kernel, (stride, stride), (padding, padding), dimension_numbers=layout
        )

    narrow = Numerics(jnp.bfloat16, platform="cpu")
    fast = derivatives(lambda x, kernel: convolve(x, kernel, stride, padding, narrow))
    for ours, theirs in zip(fast, derivatives(direct), strict=True):
        np.testing.assert_array_equal(ours, theirs)


@pytest.mark.parametrize("shape", [(8, 16), (128, 130), (130, 128)])
def test_each_form_of_a_products_gradient_equals_autodiffs(shape):
    inputs = normal(3, 5, shape[0]), normal(*shape)
    assert_same(lambda x, w: dot(x, w, CPU), jnp.matmul, *inputs, tolerance=1e-6)


@pytest.mark.parametrize(("before", "padding"), [(0, "SAME"), (1, ((1, 1), (1, 1)))])
@pytest.mark.parametrize("numerics", [CPU, Numerics(platform="gpu")])
def test_max_pool_equals_flaxs(before, padding, numerics):
    assert_same(
        lambda x: max_pool(x, before, numerics),
        lambda x: nn.max_pool(x, (3, 3), (2, 2), padding),
        normal(2, 8, 6, 3) - 2,  # mostly negative, so padding with zeros would show
        tolerance=1e-7,
    )


def test_bfloat16_products_and_attention_follow_float32():
    numerics = choose_numerics("bfloat16")
    left, right = normal(2, 5, 32), normal(32, 8)
    assert_same(lambda x, w: dot(x, w, numerics), jnp.matmul, left, right, tolerance=2e-2)
    assert_same(
        lambda *qkv: attend(*(x.astype(numerics.results) for x in qkv), numerics),
        jax.nn.dot_product_attention,
        *(normal(2, 7, 2, 16), *normal(2, 2, 10, 2, 16)),
        tolerance=2e-2,
    )


def test_the_cpus_gelu_equals_jaxs():
    assert_same(lambda x: gelu(x, CPU), lambda x: gelu(x, Numerics()), normal(99), tolerance=1e-6)


@pytest.mark.slow
def test_the_gpus_forms_of_base_equal_the_plain_ones_on_the_same_parameters():
    sizes = replace(BASE, stage_depths=(1, 1, 1), stem_width=16, image_size=32)
    sizes = replace(sizes, width=8, heads=2, block_depth=1)
    plain, on_gpu = (Detector(sizes, (1, 2), Numerics(platform=each)) for each in ("any", "gpu"))
    rng = np.random.default_rng(0)
    # Scales of one and biases of zero would hide where they are applied.
    params = jax.tree.map(
        lambda leaf: rng.normal(0.2, 0.5, leaf.shape).astype(np.float32), parameter_shapes(on_gpu)
    )
    images = normal(2, 32, 32, 3)
    ours, theirs = (
        value_and_cotangents(
            lambda params, model=model: model.apply(params, images), {"params": params}
        )
        for model in (on_gpu, plain)
    )
    for found, expected in zip(*map(jax.tree.leaves, (ours, theirs)), strict=True):
        assert np.linalg.norm(found - expected) <= 1e-3 * np.linalg.norm(expected)


@pytest.mark.parametrize(("platform", "ours"), [("cpu", True), ("gpu", False)])
def test_only_a_cpu_takes_our_own_kernels_the_head_included(platform, ours):
    detector = Detector(SMALL, (1, 2), Numerics(platform=platform))
    inputs = {"params": parameter_shapes(detector)}, normal(1, 64, 64, 3)
    assert ("custom_vjp" in str(jax.make_jaxpr(detector.apply)(*inputs))) == ours


@pytest.mark.parametrize("operands", [jnp.float32, jnp.bfloat16])
def test_inference_can_be_differentiated_forwards(operands):
    sizes = replace(SMALL, stage_depths=(1, 1, 1), width=8, image_size=16)
    detector = Detector(sizes, (1,), Numerics(operands, platform="cpu"))
    params, crops, change = initialise(detector, key=jax.random.key(0)), *normal(2, 1, 18, 18, 3)

    def total(crops):
        return probabilities(detector, params, 128 + 50 * crops).sum()

    forwards = jax.jit(lambda: jax.jvp(total, (crops,), (change,))[1])()
    backwards = np.vdot(jax.jit(jax.grad(total))(crops), change)
    assert forwards == pytest.approx(backwards, rel=0.1 if operands == jnp.bfloat16 else 1e-3)


def test_a_modules_own_initialiser_is_used_and_given_tensors_are_kept():
    layer = nn.Dense(2, kernel_init=nn.initializers.constant(7))
    params = initialise(layer, (1, 3), key=jax.random.key(0), given={"bias": np.ones(2)})
    assert (params["kernel"] == 7).all() and (params["bias"] == 1).all()

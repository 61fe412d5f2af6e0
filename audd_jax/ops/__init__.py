"""The operations that models are built from: JAX's own, or the faster forms of `cpu/` and `gpu`."""

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from audd_jax.ops.cpu import convolutions, pooling, products
from audd_jax.ops.numerics import Numerics

Maps = Float[Array, "batch height width channels"]
Heads = Float[Array, "batch tokens heads features"]


def dot(
    x: Float[Array, "*rows inputs"], kernel: Float[Array, "inputs outputs"], numerics: Numerics
) -> Float[Array, "*rows outputs"]:
    multiply = products.product if numerics.on_cpu else products.plain_product
    return multiply(x.reshape(-1, x.shape[-1]), kernel, numerics).reshape(*x.shape[:-1], -1)


def convolve(
    x: Maps,
    kernel: Float[Array, "size size inputs outputs"],
    stride: int,
    padding: convolutions.Padding,
    numerics: Numerics,
) -> Maps:
    # Among products, a GPU would transpose the maps to and from each convolution.
    if len(kernel) == 1 and not numerics.on_gpu:
        return dot(x[:, ::stride, ::stride], kernel[0, 0], numerics)
    faster = numerics.on_cpu and convolutions.fastest(kernel.shape, stride, padding, numerics)
    if faster:
        return faster(x, kernel)
    return jax.lax.conv_general_dilated(
        x.astype(numerics.results),
        kernel.astype(numerics.results),
        (stride, stride),
        (padding, padding),
        dimension_numbers=("NHWC", "HWIO", "NHWC"),
        precision=numerics.precision,
    )


def attend(query: Heads, key: Heads, value: Heads, numerics: Numerics) -> Heads:
    if numerics.on_cpu:
        return products.attend(query, key, value, numerics)
    _, queries, _, features = query.shape
    # JAX differentiates cuDNN's kernel only at even lengths. A spare query changes no other.
    fits_cudnn = features % 8 == 0 and features <= 128 and key.shape[1] % 2 == 0
    if numerics.on_gpu and query.dtype == jnp.bfloat16 and fits_cudnn:
        query = jnp.pad(query, ((0, 0), (0, queries % 2), (0, 0), (0, 0)))
        return jax.nn.dot_product_attention(query, key, value, implementation="cudnn")[:, :queries]
    with jax.default_matmul_precision(numerics.precision):
        return jax.nn.dot_product_attention(query, key, value)


def max_pool(x: Maps, before: int, numerics: Numerics) -> Maps:
    """Pools 3x3 at stride 2. `before` pads the top and left: 1 as in PyTorch, 0 for SAME."""
    if numerics.platform == "onnx":  # jax2onnx misconverts a pool over channels-last maps
        return pooling.maxima(x, before)[0]
    if not numerics.on_cpu:
        return nn.max_pool(x, (3, 3), (2, 2), [(before, 1 - before)] * 2)
    return pooling.max_pool(x, before) if numerics.for_gradients else pooling.maxima(x, before)[0]


def gelu(x: Array, numerics: Numerics) -> Array:
    if numerics.on_cpu:  # JAX's takes erfc, and a quarter longer
        return 0.5 * x * (1 + jax.lax.erf(x * 0.5**0.5))

    def exact(x: Array) -> Array:
        return jax.nn.gelu(x.astype(jnp.float32), approximate=False).astype(x.dtype)

    # A GPU computes the erfc again sooner than it stores and reads it.
    return (jax.checkpoint(exact) if numerics.on_gpu else exact)(x)

"""Matrix products, convolutions and attention, each in the form its hardware runs fastest."""

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float

from audd_jax.models.matrices import product, transposed
from audd_jax.models.numerics import Numerics
from audd_jax.models.patches import Padding, convolve_patches
from audd_jax.models.strips import convolve_strips
from audd_jax.models.winograd import convolve_3x3

Maps = Float[Array, "batch height width channels"]
_MANY_CHANNELS = 64  # below this, Winograd and strips cost more than they save


def matmul(
    x: Float[Array, "*rows inputs"], kernel: Float[Array, "inputs outputs"], numerics: Numerics
) -> Float[Array, "*rows outputs"]:
    return product(x.reshape(-1, x.shape[-1]), kernel, numerics).reshape(*x.shape[:-1], -1)


def convolve(
    x: Maps,
    kernel: Float[Array, "size size inputs outputs"],
    stride: int,
    padding: Padding,
    numerics: Numerics,
) -> Maps:
    if kernel.shape[0] == 1:
        return matmul(x[:, ::stride, ::stride], kernel[0, 0], numerics)
    if numerics.platform == "cpu":
        narrow = numerics.is_cpu_bfloat16
        if (len(kernel), stride, padding) == (3, 1, (1, 1)) and x.shape[-1] >= _MANY_CHANNELS:
            return convolve_strips(x, kernel, numerics) if narrow else convolve_3x3(x, kernel)
        if numerics.for_gradients or narrow:
            return convolve_patches(x, kernel, stride, padding, numerics)
    return lax.conv_general_dilated(
        x.astype(numerics.results),
        kernel.astype(numerics.results),
        (stride, stride),
        (padding, padding),
        dimension_numbers=("NHWC", "HWIO", "NHWC"),
        precision=numerics.precision,
    )


def attend(
    query: Float[Array, "batch queries heads features"],
    key: Float[Array, "batch keys heads features"],
    value: Float[Array, "batch keys heads features"],
    numerics: Numerics,
) -> Float[Array, "batch queries heads features"]:
    _, queries, _, features = query.shape
    # JAX differentiates cuDNN's kernel only at even lengths. A spare query changes no other.
    fits_cudnn = features % 8 == 0 and features <= 128 and key.shape[1] % 2 == 0
    if numerics.platform == "gpu" and query.dtype == jnp.bfloat16 and fits_cudnn:
        query = jnp.pad(query, ((0, 0), (0, queries % 2), (0, 0), (0, 0)))
        return jax.nn.dot_product_attention(query, key, value, implementation="cudnn")[:, :queries]
    query, key, value = (x.swapaxes(1, 2) for x in (query, key, value))
    logits = product(query * features**-0.5, transposed(key, numerics), numerics)
    logits = logits.astype(jnp.float32)
    weights = jnp.exp(logits - lax.stop_gradient(logits.max(axis=-1, keepdims=True)))
    # Dividing after the product, on fewer numbers, saves XLA:CPU a third of the time.
    mixed = product(weights, value, numerics)
    return (mixed / weights.sum(axis=-1, keepdims=True)).astype(value.dtype).swapaxes(1, 2)

"""Matrix products, and their gradients in the form that the CPU's fast kernels take."""

from functools import partial

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from audd_jax.models.numerics import Numerics

_WORTH_TRANSPOSING = 128  # below this width, the copy costs more than the faster kernel saves


def product(
    left: Float[Array, "rows inner"],
    right: Float[Array, "inner columns"],
    numerics: Numerics,
) -> Float[Array, "rows columns"]:
    return (_cpu_product if numerics.platform == "cpu" else _plain_product)(left, right, numerics)


def _plain_product(left: Array, right: Array, numerics: Numerics) -> Array:
    return jnp.dot(
        left.astype(numerics.operands),
        right.astype(numerics.operands),
        precision=numerics.precision,
        preferred_element_type=numerics.results,
    )


@partial(jax.custom_vjp, nondiff_argnums=(2,))
def _cpu_product(left: Array, right: Array, numerics: Numerics) -> Array:
    return _plain_product(left, right, numerics)


def _forward(left: Array, right: Array, numerics: Numerics) -> tuple[Array, tuple[Array, Array]]:
    return _cpu_product(left, right, numerics), (left, right)


def _backward(
    numerics: Numerics, saved: tuple[Array, Array], cotangent: Array
) -> tuple[Array, Array]:
    """Unlike autodiff's, these keep bf16 operands narrow.

    XLA:CPU sums over a left operand's rows at half speed, so the narrower one is transposed first.
    """
    left, right = saved
    inner, columns = right.shape
    if min(inner, columns) < _WORTH_TRANSPOSING:
        of_right = _cpu_product(left.T, cotangent, numerics)
    elif inner <= columns:
        of_right = _cpu_product(_transposed(left), cotangent, numerics)
    else:
        of_right = _transposed(_cpu_product(_transposed(cotangent), left, numerics))
    return _cpu_product(cotangent, right.T, numerics), of_right


def _transposed(x: Array) -> Array:
    """In memory: the barriers stop XLA from folding it into a product again."""
    return jax.lax.optimization_barrier(jax.lax.optimization_barrier(x).T)


_cpu_product.defvjp(_forward, _backward)

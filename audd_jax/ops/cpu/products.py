"""Products and attention, with operands and gradients in the form that the fast kernels take."""

from collections.abc import Callable
from functools import partial

import jax
import jax.numpy as jnp
from jax.experimental.layout import Layout, with_layout_constraint
from jaxtyping import Array, Float

from audd_jax.ops.numerics import Numerics

_WORTH_TRANSPOSING = 128  # in float32; below this width the copy costs more than it saves


def product(
    left: Float[Array, "*batch rows inner"],
    right: Float[Array, "*batch inner columns"],
    numerics: Numerics,
) -> Float[Array, "*batch rows columns"]:
    return (_cpu_product if numerics.for_gradients else plain_product)(left, right, numerics)


def attend(query: Array, key: Array, value: Array, numerics: Numerics) -> Array:
    query, key, value = (x.swapaxes(1, 2) for x in (query, key, value))
    logits = product(query * query.shape[-1] ** -0.5, transposed(key, numerics), numerics)
    weights = jnp.exp(logits - jax.lax.stop_gradient(logits.max(axis=-1, keepdims=True)))
    # Dividing after the product, on fewer numbers, saves a third of the time.
    return (product(weights, value, numerics) / weights.sum(axis=-1, keepdims=True)).swapaxes(1, 2)


def transposed(right: Array, numerics: Numerics) -> Array:
    """XLA:CPU runs a bf16 product in float32 if either operand lies on its side."""
    return _turned(right.astype(numerics.operands)) if numerics.is_bfloat16 else right.mT


def rearranged(move: Callable[[Array], Array], numerics: Numerics, x: Array) -> Array:
    """`move(x)` for an operand, where `move` only copies elements and adds zeros."""
    return _moved_as_integers(move, x) if numerics.is_bfloat16 else move(x)


def plain_product(left: Array, right: Array, numerics: Numerics) -> Array:
    return jnp.matmul(
        left.astype(numerics.operands),
        right.astype(numerics.operands),
        precision=numerics.precision,
        preferred_element_type=numerics.results,
    )


@partial(jax.custom_vjp, nondiff_argnums=(2,))
def _cpu_product(left: Array, right: Array, numerics: Numerics) -> Array:
    return plain_product(left, right, numerics)


def _forward(left: Array, right: Array, numerics: Numerics) -> tuple[Array, tuple[Array, Array]]:
    return _cpu_product(left, right, numerics), (left, right)


def _backward(
    numerics: Numerics, saved: tuple[Array, Array], cotangent: Array
) -> tuple[Array, Array]:
    """Unlike autodiff's, these keep bf16 operands narrow.

    In float32 too, XLA:CPU sums over a left operand's rows at half speed. So the narrower one is
    transposed first.
    """
    left, right = saved
    inner, columns = right.shape[-2:]
    if min(inner, columns) < _WORTH_TRANSPOSING and not numerics.is_bfloat16:
        of_right = _cpu_product(left.mT, cotangent, numerics)
    elif inner <= columns:
        of_right = _cpu_product(_turned(left.astype(numerics.operands)), cotangent, numerics)
    else:
        turned = _turned(cotangent.astype(numerics.operands))
        of_right = _turned(_cpu_product(turned, left, numerics))
    of_left = _cpu_product(cotangent, transposed(right, numerics), numerics)
    return of_left.astype(left.dtype), of_right.astype(right.dtype)


_cpu_product.defvjp(_forward, _backward)


def _turned(x: Array) -> Array:
    """Transposed in memory, by a tiled copy: XLA can neither fold nor fuse a fixed layout away."""
    by_rows = partial(with_layout_constraint, layouts=Layout(tuple(range(x.ndim))))
    return by_rows(by_rows(x).mT)


@partial(jax.custom_jvp, nondiff_argnums=(0,))
def _moved_as_integers(move: Callable[[Array], Array], x: Array) -> Array:
    """XLA:CPU would widen bf16 to move it. It cancels the last cast against the product's."""
    return move(x.astype(jnp.bfloat16).view(jnp.uint16)).view(jnp.bfloat16).astype(x.dtype)


_moved_as_integers.defjvp(lambda move, x, change: (_moved_as_integers(move, *x), move(*change)))

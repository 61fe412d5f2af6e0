"""The gradient reversal layer (Ganin and Lempitsky, 2015)."""

import jax
from jax.typing import ArrayLike
from jaxtyping import Array


@jax.custom_vjp
def reverse_gradient(x: Array, strength: ArrayLike) -> Array:
    """The identity, whose gradient is multiplied by `-strength` (the paper's lambda)."""
    return x


reverse_gradient.defvjp(
    lambda x, strength: (x, strength),
    lambda strength, cotangent: (-strength * cotangent, None),
)

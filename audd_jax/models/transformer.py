"""Pre-norm transformer encoders (blocks 4 to 6 of Table I)."""

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from audd_jax.models.layers import Dense, call_traced_once
from audd_jax.models.numerics import Numerics
from audd_jax.models.products import attend

Tokens = Float[Array, "batch tokens features"]


def layer_norm(name: str | None = None) -> nn.LayerNorm:
    # The one-pass variance cancels badly once the token adversary has moved a token's mean.
    return nn.LayerNorm(epsilon=1e-6, use_fast_variance=False, name=name)


class Encoder(nn.Module):
    """Self-attention and an MLP on a float32 residual stream.

    The last token stands for `copies` identical ones: it is computed once and attended to that
    many times, which is exact.
    """

    heads: int
    numerics: Numerics

    @nn.compact
    def __call__(self, x: Tokens, copies: int = 1) -> Tokens:
        batch, length, width = x.shape
        packed = Dense(3 * width, self.numerics, name="qkv")(layer_norm("attention_norm")(x))
        query, key, value = (
            part.reshape(batch, length, self.heads, -1) for part in jnp.split(packed, 3, axis=-1)
        )
        attended = attend(query, _expand(key, copies), _expand(value, copies), self.numerics)
        x = x + Dense(width, self.numerics, name="attention_out")(attended.reshape(x.shape))
        hidden = Dense(4 * width, self.numerics, name="mlp_in")(layer_norm("mlp_norm")(x))
        return x + Dense(width, self.numerics, name="mlp_out")(gelu(hidden))


def gelu(x: Array) -> Array:
    wide = x.astype(jnp.float32)
    return (0.5 * wide * (1 + jax.lax.erf(wide * 0.5**0.5))).astype(x.dtype)


def _expand(x: Array, copies: int) -> Array:
    if copies == 1:
        return x
    return jnp.concatenate([x, jnp.repeat(x[:, -1:], copies - 1, axis=1)], axis=1)


class Block(nn.Module):
    heads: int
    depth: int
    numerics: Numerics

    @nn.compact
    def __call__(self, x: Tokens, copies: int = 1) -> Tokens:
        for index in range(self.depth):
            encoder = Encoder(self.heads, self.numerics, name=f"encoder_{index}")
            x = call_traced_once(encoder, x, copies)
        return x

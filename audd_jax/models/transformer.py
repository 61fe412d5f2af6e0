"""Pre-norm transformer encoders (blocks 4 to 6 of Table I)."""

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from audd_jax.models.layers import Dense, call_traced_once
from audd_jax.models.numerics import Numerics
from audd_jax.models.parameters import parameter
from audd_jax.models.products import attend

Tokens = Float[Array, "batch tokens features"]


def layer_norm(name: str | None = None) -> nn.LayerNorm:
    # The one-pass variance cancels badly once the token adversary has moved a token's mean.
    return nn.LayerNorm(epsilon=1e-6, use_fast_variance=False, name=name)


class LayerScale(nn.Module):
    @nn.compact
    def __call__(self, x: Tokens) -> Tokens:
        return x * parameter(self, "scale", x.shape[-1])[None, None]


class Encoder(nn.Module):
    """Self-attention and an MLP on a float32 residual stream.

    The last token stands for `copies` identical ones: it is computed once and attended to that
    many times, which is exact.
    """

    heads: int
    numerics: Numerics
    scaled: bool = False  # whether each branch ends in a LayerScale

    @nn.compact
    def __call__(self, x: Tokens, copies: int = 1) -> Tokens:
        batch, length, width = x.shape

        def branch_end(name: str, hidden: Array) -> Tokens:
            change = Dense(width, self.numerics, name=f"{name}_out")(hidden)
            return LayerScale(name=f"{name}_gain")(change) if self.scaled else change

        packed = Dense(3 * width, self.numerics, name="qkv")(layer_norm("attention_norm")(x))
        query, key, value = (
            part.reshape(batch, length, self.heads, -1) for part in jnp.split(packed, 3, axis=-1)
        )
        attended = attend(query, _expand(key, copies), _expand(value, copies), self.numerics)
        x = x + branch_end("attention", attended.reshape(x.shape))
        hidden = Dense(4 * width, self.numerics, name="mlp_in")(layer_norm("mlp_norm")(x))
        return x + branch_end("mlp", gelu(hidden))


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
    scaled: bool = False

    @nn.compact
    def __call__(self, x: Tokens, copies: int = 1) -> Tokens:
        for index in range(self.depth):
            encoder = Encoder(self.heads, self.numerics, self.scaled, name=f"encoder_{index}")
            x = call_traced_once(encoder, x, copies)
        return x

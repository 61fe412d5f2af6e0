"""Pre-norm transformer encoders (blocks 4 to 6 of Table I)."""

from typing import Self

import flax.linen as nn
import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Float

from audd_jax import ops
from audd_jax.models.layers import call_traced_once, dense
from audd_jax.ops import Heads, Numerics, gpu

# What the `transformers` library calls the tensors that all its vision transformers have.
HUGGING_FACE_NAMES = {
    r"^embeddings\.cls_token": "class_token",
    r"^embeddings\.position_embeddings": "positions",
    r"^embeddings\.patch_embeddings\.": "",
    r"^encoder\.layer": "encoders",
    r"attention\.attention\.": "",
    r"attention\.output\.dense": "attention_out",
    r"^layernorm": "norm",
}


class Tokens(struct.PyTreeNode):
    """A sequence of any class token, then one token for each cell of the trunk's map."""

    values: Float[Array, "batch tokens features"]
    class_tokens: int = struct.field(pytree_node=False, default=0)

    @property
    def cells(self) -> Float[Array, "batch cells features"]:
        return self.values[:, self.class_tokens :]

    def with_cells(self, cells: Array) -> Self:
        return self.replace(values=jnp.hstack([self.values[:, : self.class_tokens], cells]))

    def attend(self, query: Heads, key: Heads, value: Heads, numerics: Numerics) -> Heads:
        return ops.attend(query, key, value, numerics)

    def mean(self) -> Float[Array, "batch features"]:
        return self.values.mean(axis=1)


def layer_norm(epsilon: float, name: str | None = None) -> nn.LayerNorm:
    # The one-pass variance cancels badly once the token adversary has moved a token's mean.
    return nn.LayerNorm(epsilon=epsilon, use_fast_variance=False, name=name)


class LayerScale(nn.Module):
    @nn.compact
    def __call__(self, x: Array) -> Array:
        return x * self.param("scale", nn.initializers.ones, x.shape[-1:])[None, None]


class Encoder(nn.Module):
    """Self-attention and an MLP on a float32 residual stream."""

    heads: int
    numerics: Numerics
    layer_scale: bool
    epsilon: float

    @nn.compact
    def __call__(self, tokens: Tokens) -> Tokens:
        x, (batch, length, width) = tokens.values, tokens.values.shape

        def branch_start(name: str, layer: str, features: int, x: Array) -> Array:
            if self.numerics.on_gpu and not self.is_initializing():
                own = self.variables["params"]
                weights = own[f"{name}_norm"], own[layer]
                return gpu.layer_norm_and_dense(x, *weights, self.epsilon, self.numerics)
            normalised = layer_norm(self.epsilon, f"{name}_norm")(x)
            return dense(features, self.numerics, layer)(normalised)

        def branch_end(name: str, hidden: Array) -> Array:
            change = dense(width, self.numerics, f"{name}_out")(hidden)
            return LayerScale(name=f"{name}_gain")(change) if self.layer_scale else change

        qkv = branch_start("attention", "qkv", 3 * width, x)
        query, key, value = (
            part.reshape(batch, length, self.heads, -1) for part in jnp.split(qkv, 3, axis=-1)
        )
        x += branch_end(
            "attention", tokens.attend(query, key, value, self.numerics).reshape(x.shape)
        )
        hidden = branch_start("mlp", "mlp_in", 4 * width, x)
        return tokens.replace(values=x + branch_end("mlp", ops.gelu(hidden, self.numerics)))


class Block(nn.Module):
    heads: int
    depth: int
    numerics: Numerics
    layer_scale: bool = False
    epsilon: float = 1e-6

    @nn.compact
    def __call__(self, tokens: Tokens) -> Tokens:
        fields = self.heads, self.numerics, self.layer_scale, self.epsilon
        for index in range(self.depth):
            tokens = call_traced_once(Encoder(*fields, name=f"encoder_{index}"), tokens)
        return tokens

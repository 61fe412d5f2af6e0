"""The ResNet-transformer hybrid of the AUDD paper's Table I."""

from jaxtyping import Array, Float

from audd_jax.models.architecture import DINOV2, SITES
from audd_jax.models.layers import Dense
from audd_jax.models.parameters import parameter
from audd_jax.models.products import Maps
from audd_jax.models.transformer import Block, Tokens, layer_norm
from audd_jax.models.trunk import Trunk


class Hybrid(Trunk):
    """Normalised images to tokens. Methods that work between blocks call the parts in turn."""

    def setup(self) -> None:
        super().setup()
        shape, numerics = self.architecture, self.numerics
        self.projection = Dense(shape.width, numerics)
        self.positions = parameter(self, "positions", 1, shape.tokens, shape.width)
        scaled = shape.trunk == DINOV2
        self.blocks = [
            Block(shape.heads, shape.block_depth, numerics, scaled) for _ in range(SITES)
        ]
        self.norm = layer_norm()

    def embed(self, maps: Maps) -> Tokens:
        return self.projection(maps.reshape(len(maps), -1, maps.shape[-1])) + self.positions

    def transformer(self, maps: Maps) -> Tokens:
        tokens = self.embed(maps)
        for block in self.blocks:
            tokens = block(tokens)
        return self.norm(tokens)

    def describe(self, maps: Maps, centres: None = None) -> Float[Array, "batch features"]:
        return self.transformer(maps).mean(axis=1)

    def __call__(self, images: Maps) -> Tokens:
        return self.transformer(self.trunk(images))

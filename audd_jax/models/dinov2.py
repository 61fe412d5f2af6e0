"""DINOv2 (Oquab et al., 2024): a hybrid with no residual stages, and with a class token."""

import jax.numpy as jnp

from audd_jax.models.hybrid import Hybrid
from audd_jax.models.parameters import parameter
from audd_jax.models.products import Maps
from audd_jax.models.transformer import Tokens


class Dinov2(Hybrid):
    """Normalised images to the class token, then one token a patch."""

    def setup(self) -> None:
        super().setup()
        self.class_token = parameter(self, "class_token", 1, 1, self.architecture.width)

    def embed(self, maps: Maps) -> Tokens:
        batch, cells, side = len(maps), self.architecture.cells, self.architecture.stride
        patches = maps.reshape(batch, cells, side, cells, -1).swapaxes(2, 3)
        tokens = super().embed(patches.reshape(batch, cells, cells, -1))
        return jnp.concatenate([jnp.tile(self.class_token, (batch, 1, 1)), tokens], axis=1)

"""A backbone and its head: the whole of inference, with no unit and no randomness."""

from dataclasses import field, replace
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from audd_jax.models.architecture import DINOV2, HYBRID, PLAIN, REGIONS, RELATIONS, Architecture
from audd_jax.models.au_centres import Centres
from audd_jax.models.dinov2 import Dinov2
from audd_jax.models.hybrid import Hybrid
from audd_jax.models.layers import Dense
from audd_jax.models.numerics import Numerics, choose_numerics
from audd_jax.models.parameters import Params, random_params, shapes_of
from audd_jax.models.products import Maps
from audd_jax.models.regions import Classifier, PlainBackbone, RegionBackbone
from audd_jax.models.trunk import Trunk

Logits = Float[Array, "batch aus"]
_BACKBONES = {
    HYBRID: Hybrid,
    PLAIN: PlainBackbone,
    REGIONS: RegionBackbone,
    RELATIONS: RegionBackbone,
}


class Detector(nn.Module):
    """Normalised images to AU logits. `centres`, in pixels, is for networks that read landmarks."""

    architecture: Architecture
    aus: tuple[int, ...]
    numerics: Numerics = field(default_factory=lambda: choose_numerics("float32"))

    def setup(self) -> None:
        shape, count = self.architecture, len(self.aus)
        backbone = Dinov2 if shape.trunk == DINOV2 else _BACKBONES[shape.network]
        self.backbone: Any = backbone(shape, self.numerics)
        self.head = (
            Dense(count, Numerics()) if shape.network == HYBRID else Classifier(shape, count)
        )

    def features(
        self, images: Maps, centres: Centres | None = None
    ) -> Float[Array, "batch features"]:
        return self.backbone.describe(self.backbone.trunk(images), centres)

    @nn.nowrap
    def for_inference(self) -> "Detector":
        """The same function, computed in the way that is fastest when no gradient is wanted."""
        return self.clone(numerics=replace(self.numerics, for_gradients=False))

    def __call__(self, images: Maps, centres: Centres | None = None) -> Logits:
        return self.head(self.features(images, centres))


def parameter_shapes(module: Trunk | Detector) -> Params:
    size = module.architecture.image_size
    shapes: list[tuple[int, ...]] = [(1, size, size, 3)]
    if isinstance(module, Detector) and module.architecture.reads_landmarks:
        shapes.append((1, len(module.aus), 2, 2))
    return shapes_of(module, *(jax.ShapeDtypeStruct(shape, jnp.float32) for shape in shapes))


def initialise(module: Trunk | Detector, *, key: PRNGKeyArray) -> Params:
    return random_params(parameter_shapes(module), key=key)

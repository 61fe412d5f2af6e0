"""A backbone and its head: the whole of inference, with no unit and no randomness."""

from dataclasses import field, replace
from typing import Any

import flax.linen as nn
from jaxtyping import Array, Float

from audd_jax.models.architecture import Architecture
from audd_jax.models.hybrid import NO_HOOKS, Features, Hooks
from audd_jax.ops import Maps, Numerics
from audd_jax.ops.numerics import choose_numerics
from data_pipelines.faces.geometry import MESH_POINTS

Logits = Float[Array, "batch aus"]
Landmarks = Float[Array, "*faces 468 2"]


class Detector(nn.Module):
    """Normalised images to AU logits. Some networks also read landmarks, in the images' pixels."""

    architecture: Architecture
    aus: tuple[int, ...]
    numerics: Numerics = field(default_factory=lambda: choose_numerics("float32"))

    def setup(self) -> None:
        network = self.architecture.after_trunk
        self.backbone: Any = network.body(self.architecture, self.aus, self.numerics)
        self.head = network.head(self.architecture, self.aus, self.numerics.unrounded)

    def __call__(
        self, images: Maps, landmarks: Landmarks | None = None, hooks: Hooks = NO_HOOKS
    ) -> Logits:
        return self.head(self.features(images, landmarks, hooks))

    def features(
        self, images: Maps, landmarks: Landmarks | None = None, hooks: Hooks = NO_HOOKS
    ) -> Features:
        return self.backbone.features(images, landmarks, hooks)

    @property
    def reads_landmarks(self) -> bool:
        return self.architecture.after_trunk.reads_landmarks

    @nn.nowrap
    def input_shapes(self) -> list[tuple[int, ...]]:
        size = self.architecture.image_size
        return [(1, size, size, 3), (1, MESH_POINTS, 2)][: 1 + self.reads_landmarks]

    @nn.nowrap
    def for_inference(self) -> "Detector":
        """Returns the same function in the form that is fastest when no gradient is wanted."""
        return self.clone(numerics=replace(self.numerics, for_gradients=False))

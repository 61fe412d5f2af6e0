"""VGG19's groups of convolutions: MARL's trunk."""

import flax.linen as nn

from audd_jax.models.architecture import Architecture, Backbone
from audd_jax.models.layers import conv
from audd_jax.ops import Maps, Numerics

VGG19 = Architecture("vgg19", 64, (2, 2, 4, 4), 150, 6, 1, image_size=224, network="relations")
_TIMM_LAYERS = (0, 2), (5, 7), (10, 12, 14, 16), (19, 21, 23, 25)
_NAMES = {r"^(head|pre_logits|classifier|features\.(28|30|32|34))\..*": ""} | {
    rf"^features\.{layer}\.": f"stages_{stage}.conv_{index}."
    for stage, layers in enumerate(_TIMM_LAYERS)
    for index, layer in enumerate(layers)
}


class Group(nn.Module):
    """`depth` convolutions, then a 2x2 max-pool."""

    features: int
    depth: int
    numerics: Numerics

    @nn.compact
    def __call__(self, x: Maps) -> Maps:
        for index in range(self.depth):
            x = nn.relu(conv(self.features, 3, 1, self.numerics, name=f"conv_{index}")(x))
        batch, height, width, channels = x.shape
        return x.reshape(batch, height // 2, 2, width // 2, 2, channels).max(axis=(2, 4))


BACKBONE = Backbone(
    lambda sizes, site, numerics: Group(
        sizes.stem_width * 2**site, sizes.stage_depths[site], numerics
    ),
    most_stages=4,
    renames=_NAMES,
    recognise=lambda tensors: VGG19 if "stages_0/conv_0/kernel" in tensors else None,
)

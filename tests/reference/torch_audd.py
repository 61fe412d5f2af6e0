"""AUDD in PyTorch on timm's layers: the reference for both correctness and speed.

It shares no code with the product. It skips the target images after the token site, as a careful
author would, and is cut into regions that `torch.compile` can reuse across the nine site pairs.
"""

from functools import partial

import torch
from timm.layers import StdConv2dSame
from timm.models.resnet import BasicBlock, ResNet
from timm.models.resnetv2 import ResNetV2
from timm.models.vision_transformer import Block
from torch import Tensor, nn
from torch.nn import functional


class Reverse(torch.autograd.Function):
    @staticmethod
    def forward(ctx: torch.autograd.Function, x: Tensor, strength: float) -> Tensor:
        ctx.strength = strength
        return x.view_as(x)

    @staticmethod
    def backward(ctx: torch.autograd.Function, grad: Tensor) -> tuple[Tensor, None]:
        return -ctx.strength * grad, None


class DropUnit(nn.Module):
    """Drops along axis 1: the channels of NCHW maps, or the tokens of a sequence."""

    def __init__(self, features: int, audd: dict) -> None:
        super().__init__()
        self.classifier = nn.Linear(features, 2)
        self.reversal, self.count = audd["reversal"], int(audd["drop_ratio"] * features)
        self.stop_at_chance = audd["stop_at_chance"]

    def forward(self, x: Tensor, draws: Tensor | None) -> tuple[Tensor, Tensor, Tensor]:
        """The features after dropping, the mask and the domain loss. `draws` is Eq. 4's r."""
        pooled = x.mean(tuple(range(2, x.ndim)), dtype=torch.float32)
        domains = torch.arange(len(x), device=x.device) // (len(x) // 2)
        if self.stop_at_chance:
            right = self.classifier(pooled).argmax(1) == domains
            pooled = torch.where(right[:, None], pooled, pooled.detach())
        logits = self.classifier(Reverse.apply(pooled, self.reversal))
        with torch.no_grad():
            scores = self.classifier.weight[domains] * pooled
            low, high = scores.aminmax(dim=1, keepdim=True)
            scores = ((scores - low) / (high - low + 1e-12)).clamp(min=1e-6)
            keys = (torch.rand_like(scores) if draws is None else draws).log() / scores
            mask = torch.ones_like(scores).scatter(1, keys.topk(self.count).indices, 0.0)
        gains = mask * (mask.shape[1] / (mask.shape[1] - self.count))
        dropped = x * gains.to(x.dtype).view(*mask.shape, *[1] * (x.ndim - 2))
        return dropped, mask, functional.cross_entropy(logits, domains)


class Region(nn.Sequential):
    """A class of its own, since `torch.compile` does not trace into torch.nn's own forward."""

    def forward(self, x: Tensor) -> Tensor:
        for layer in self:
            x = layer(x)
        return x


class TorchAudd(nn.Module):
    def __init__(self, model: dict, audd: dict, au_count: int) -> None:
        super().__init__()
        self.audd = audd
        width, tokens = model["width"], (model["image_size"] // 16) ** 2
        self.trunk, stages, channels = _trunk(model)
        self.patch_embed = nn.ModuleDict({"proj": nn.Conv2d(channels[-1], width, 1)})
        self.pos_embed = nn.Parameter(0.02 * torch.randn(1, tokens, width))
        norm = partial(nn.LayerNorm, eps=1e-6)
        self.blocks = nn.ModuleList(
            Block(width, model["heads"], qkv_bias=True, norm_layer=norm)
            for _ in range(3 * model["block_depth"])
        )
        self.norm, self.head = norm(width), nn.Linear(width, au_count)
        unit = partial(DropUnit, audd=audd)
        self.channel_units = nn.ModuleList(map(unit, channels))
        self.token_units = nn.ModuleList(unit(tokens) for _ in range(3))
        # Plain lists: these are second views of layers that are registered above.
        depth = model["block_depth"]
        self.stages = stages
        self.groups = [Region(*self.blocks[i * depth : (i + 1) * depth]) for i in range(3)]

    def compile_regions(self, mode: str) -> None:
        for region in (*self.stages, *self.groups, *self.channel_units, *self.token_units):
            region.forward = torch.compile(region.forward, mode=mode, dynamic=False)

    def forward(self, x: Tensor) -> Tensor:
        for stage in self.stages:
            x = stage(x)
        x = self._embed(x)
        for group in self.groups:
            x = group(x)
        return self.head(self.norm(x).mean(1))

    def loss(
        self,
        x: Tensor,
        labels: Tensor,
        channel_site: int,
        token_site: int,
        draws: tuple[Tensor | None, Tensor | None] = (None, None),
    ) -> Tensor:
        """Algorithm 1 on source images followed by as many target images."""
        for site, stage in enumerate(self.stages):
            x = stage(x)
            if site == channel_site:
                x, _, channel_loss = self.channel_units[site](x, draws[0])
        x = self._embed(x)
        for site, group in enumerate(self.groups):
            x = group(x)
            if site == token_site:
                dropped, mask, token_loss = self.token_units[site](x, draws[1])
                x = (dropped if site < 2 else x)[: len(labels)]
        x = self.norm(x)
        if token_site == 2:
            kept = mask[: len(labels), :, None]
            features = (x * kept).sum(1) / kept.sum(1)
        else:
            features = x.mean(1)
        losses = functional.binary_cross_entropy_with_logits(
            self.head(features).float(), labels.clamp(min=0).float(), reduction="none"
        )
        return (
            (losses * (labels >= 0)).sum(1).mean()
            + self.audd["channel_weight"] * channel_loss
            + self.audd["token_weight"] * token_loss
        )

    def _embed(self, maps: Tensor) -> Tensor:
        return self.patch_embed["proj"](maps).flatten(2).transpose(1, 2) + self.pos_embed


def _trunk(model: dict) -> tuple[nn.Module, list[nn.Module], list[int]]:
    stem, depths = model["stem_width"], model["stage_depths"]
    if model["trunk"] == "resnet50":
        channels = [4 * stem * 2**site for site in range(3)]
        trunk = ResNetV2(
            list(depths),
            channels,
            num_classes=0,
            stem_chs=stem,
            stem_type="same",
            preact=False,
            conv_layer=partial(StdConv2dSame, eps=1e-8),
        )
        first, rest = Region(trunk.stem, trunk.stages[0]), trunk.stages[1:]
    else:
        channels = [stem * 2**site for site in range(3)]
        trunk = ResNet(BasicBlock, (*depths, 1), channels=(*channels, 8), num_classes=0)
        del trunk.layer4
        trunk.eval()  # BatchNorm statistics are frozen; nothing else here has a training mode
        first = Region(trunk.conv1, trunk.bn1, trunk.act1, trunk.maxpool, trunk.layer1)
        rest = (trunk.layer2, trunk.layer3)
    return trunk, [first, *map(Region, rest)], channels

"""MARL's meta-step in PyTorch on timm's layers, written plainly: the reference and the rival."""

import timm
import torch
from timm.models.resnet import BasicBlock, ResNet
from torch import nn
from torch.func import functional_call, grad, vmap
from torch.nn import functional


def _trunk(model: dict) -> nn.Module:
    if model["trunk"] == "vgg19":
        return nn.ModuleDict({"features": timm.create_model("vgg19").features[:28]})
    depths, width = model["stage_depths"], model["stem_width"]
    full = ResNet(BasicBlock, (*depths, 1, 1, 1)[:4], channels=[width * 2**n for n in range(4)])
    full.conv1, full.bn1 = nn.Conv2d(3, width, 7, 2, 3, bias=False), nn.BatchNorm2d(width)
    full.layer1 = nn.Sequential(*(BasicBlock(width, width) for _ in range(depths[0])))
    names = ["conv1", "bn1", "act1", "maxpool", *(f"layer{n + 1}" for n in range(len(depths)))]
    return nn.ModuleDict({name: getattr(full, name) for name in names})


class TorchRegions(nn.Module):
    """The branches run together, as one grouped convolution and one batched product."""

    def __init__(self, model: dict, aus: int) -> None:
        super().__init__()
        vgg, stages, width = model["trunk"] == "vgg19", len(model["stage_depths"]), model["width"]
        self.stride = 2**stages if vgg else 2 ** (stages + 1)
        self.first_cell = self.stride / 2 if vgg else 0.5
        self.side = round(6 / 14 * model["image_size"] / self.stride)
        channels, count = model["stem_width"] * 2 ** (stages - 1), 2 * aus
        self.trunk = _trunk(model)
        self.filters = nn.Conv2d(count * channels, count * channels // 4, 3, 1, 1, groups=count)
        self.kernel = nn.Parameter(0.02 * torch.randn(count, self.side**2 * channels // 4, width))
        self.bias = nn.Parameter(torch.zeros(count, width))
        self.hidden, self.output = nn.Linear(aus * width, width), nn.Linear(width, aus)
        self.eval()  # BatchNorm's statistics stay frozen

    def forward(self, maps: torch.Tensor, centres: torch.Tensor) -> torch.Tensor:
        for layer in self.trunk.values():
            maps = layer(maps)
        batch, _, cells, _ = maps.shape
        places = (centres.reshape(batch, -1, 2, 1, 1) - self.first_cell) / self.stride
        taps = torch.arange(self.side, device=maps.device)[:, None] - (self.side - 1) / 2
        # `grid_sample` has no second derivative, so the bilinear weights are written out.
        shares = (1 - (places + taps - torch.arange(cells, device=maps.device)).abs()).relu()
        weights = torch.einsum("bnyh,bnxw->bnyxhw", shares[:, :, 1], shares[:, :, 0])
        regions = torch.einsum("bnyxhw,bchw->bncyx", weights, maps).flatten(1, 2)
        narrow = self.filters(regions).relu().reshape(batch, len(self.bias), -1, self.side**2)
        embeddings = torch.einsum("bni,nio->bno", narrow.mT.flatten(2), self.kernel) + self.bias
        pairs = embeddings.relu().reshape(batch, -1, 2, self.bias.shape[1]).mean(2)
        return self.output(self.hidden(pairs.flatten(1)).relu())

    def task_loss(self, params: dict, *task: torch.Tensor, config: dict) -> torch.Tensor:
        def loss(params: dict, part: slice, dice: float) -> torch.Tensor:
            images, centres, labels = (tensor[part] for tensor in task)
            logits = functional_call(self, params, (images, centres))
            said = logits.sigmoid()
            overlap = (2 * labels * said + 1) / (labels**2 + said**2 + 1)
            return (functional.softplus(logits) - labels * logits + dice * (1 - overlap)).mean()

        support, rate = config["marl"]["support"], config["marl"]["inner_rate"]
        slope = grad(loss)(params, slice(support), 0)
        adapted = {name: value - rate * slope[name] for name, value in params.items()}
        return loss(adapted, slice(support, None), config["loss"]["dice"])

    def backward(self, tasks: tuple[torch.Tensor, ...], config: dict, vectorised: bool) -> float:
        """Adds the meta-gradient of images, centres and labels, each [tasks, frames, ...]."""
        params = dict(self.named_parameters())
        if vectorised:
            losses = iter(
                [vmap(lambda *t: self.task_loss(params, *t, config=config))(*tasks).sum()]
            )
        else:
            losses = (self.task_loss(params, *t, config=config) for t in zip(*tasks, strict=True))
        total = 0
        for loss in losses:
            (loss / len(tasks[0])).backward()
            total += loss.detach()
        return total / len(tasks[0])


def random_tasks(config: dict) -> tuple[torch.Tensor, ...]:
    meta, size, aus = config["marl"], config["model"]["image_size"], len(config["aus"])
    shape = meta["tasks"], meta["support"] + meta["query"]
    images = torch.randn(*shape, size, size, 3).movedim(-1, 2)  # channels last in memory
    return images, size * torch.rand(*shape, aus, 2, 2), torch.randint(2, (*shape, aus)).float()

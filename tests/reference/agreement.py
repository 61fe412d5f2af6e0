"""The PyTorch reference and the product with the same weights, inputs and random draws."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np
import torch
from flax.traverse_util import unflatten_dict
from ml_collections import ConfigDict

from audd_jax.methods.audd import Sites, unit_keys
from audd_jax.methods.phase import Batch, Faces
from audd_jax.models.backbones import r50_vit
from audd_jax.settings.loading import with_values
from audd_jax.training.trainer import Trainer
from audd_jax.weights.layout import translate
from tests.reference.torch_audd import TorchAudd


def torch_model(config: ConfigDict) -> TorchAudd:
    torch.manual_seed(0)
    return TorchAudd(config.model.to_dict(), config.audd.to_dict(), len(config.aus))


def randomise(model: torch.nn.Module) -> None:
    """Norms and biases too, whose initial ones and zeros would hide a mix-up."""
    for name, tensor in model.state_dict().items():
        if name.endswith("running_var") or (name.endswith("weight") and tensor.ndim == 1):
            tensor.uniform_(0.5, 1.5)
        elif tensor.is_floating_point():
            fan_in = tensor[0].numel() if name.endswith("weight") else 100
            tensor.normal_(0, fan_in**-0.5)


def as_flax(tensors: dict[str, torch.Tensor]) -> dict[str, Any]:
    """The reference's weights or gradients, in the groups of the product's state."""
    arrays = {name: tensor.detach().numpy() for name, tensor in tensors.items()}

    def linear(name: str) -> dict[str, np.ndarray]:
        return {"kernel": arrays.pop(f"{name}.weight").T, "bias": arrays.pop(f"{name}.bias")}

    groups = {
        f"{kind}_{site}": linear(f"{kind}_units.{site}.classifier")
        for kind in ("channel", "token")
        for site in range(3)
    }
    head = linear("head")
    arrays["pos_embed"] = np.pad(arrays["pos_embed"], ((0, 0), (1, 0), (0, 0)))
    timm_names = {name.removeprefix("trunk."): array for name, array in arrays.items()}
    return groups | {
        "backbone": unflatten_dict(translate(timm_names, r50_vit.BACKBONE.renames), "/"),
        "head": head,
    }


class Case:
    """One random batch, and each side's loss on it."""

    def __init__(self, config: ConfigDict) -> None:
        self.reference = torch_model(config)
        randomise(self.reference)
        self.params = as_flax(self.reference.state_dict())
        self.method = Trainer(with_values(config, {"steps": 10})).phases[-1]
        rng, size, count = np.random.default_rng(0), config.model.image_size, config.batch_size
        self.images = rng.standard_normal((2 * count, size, size, 3), np.float32)
        self.keys = jax.random.split(jax.random.key(0), 2 * count)
        self.batch = Batch(
            Faces(self.images[:count], self.keys[:count]),
            rng.integers(-1, 2, (count, len(config.aus)), np.int8),  # some unknown
            Faces(self.images[count:], self.keys[count:]),
        )

    def flax_loss(self, token_site: int) -> Callable[[Any, int], jax.Array]:
        return lambda params, channel_site: self.method.loss(
            params, self.batch, Sites(channel_site, token_site)
        )[0]

    def torch_loss(self, channel_site: int, token_site: int) -> torch.Tensor:
        widths = (
            len(self.params[f"channel_{channel_site}"]["kernel"]),
            len(self.params["token_0"]["kernel"]),
        )
        draws = tuple(
            torch.tensor(np.array([jax.random.uniform(key, (width,)) for key in keys]))
            for keys, width in zip(unit_keys(self.keys).values(), widths, strict=True)
        )
        images = torch.tensor(self.images).permute(0, 3, 1, 2)
        labels = torch.tensor(self.batch.labels)
        return self.reference.loss(images, labels, channel_site, token_site, draws)


def check_same_loss(config: ConfigDict) -> dict[str, float]:
    case = Case(config)
    ours = float(jax.jit(case.flax_loss(0))(case.params, 1))
    with torch.no_grad():
        theirs = float(case.torch_loss(1, 0))
    np.testing.assert_allclose(ours, theirs, rtol=1e-4)
    return {"ours": ours, "pytorch": theirs}

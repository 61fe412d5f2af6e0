"""MARL's meta-loss and its gradient, from the PyTorch reference and the product alike."""

from typing import Any

import jax
import numpy as np
import torch
from flax.traverse_util import unflatten_dict
from ml_collections import ConfigDict

from audd_jax.methods.interface import Batch, Faces
from audd_jax.training.trainer import Trainer
from audd_jax.weights.timm_layout import translate
from benchmarks.agreement import randomise
from benchmarks.torch_marl import TorchRegions, random_tasks


def as_flax(tensors: dict[str, torch.Tensor]) -> dict[str, Any]:
    arrays = {
        name.removeprefix("trunk."): value.detach().numpy() for name, value in tensors.items()
    }
    count, filters = len(arrays["bias"]), arrays.pop("filters.weight")
    branches = {
        "filters": filters.reshape(count, -1, *filters.shape[1:]).transpose(0, 3, 4, 2, 1),
        "shift": arrays.pop("filters.bias").reshape(count, -1),
        "kernel": arrays.pop("kernel"),
        "bias": arrays.pop("bias"),
    }
    head = {
        name: {"kernel": arrays.pop(f"{name}.weight").T, "bias": arrays.pop(f"{name}.bias")}
        for name in ("hidden", "output")
    }
    return {
        "backbone": unflatten_dict(translate(arrays), "/") | {"branches": branches},
        "head": head,
    }


def both_sides(config: ConfigDict) -> tuple[Any, Any]:
    torch.manual_seed(0)
    plain = config.to_dict()
    reference, tasks = TorchRegions(plain["model"], len(config.aus)), random_tasks(plain)
    randomise(reference)
    loss = reference.backward(tasks, plain, vectorised=False)
    gradients = {name: torch.zeros_like(value) for name, value in reference.state_dict().items()}
    gradients |= {name: value.grad for name, value in reference.named_parameters()}

    trainer = Trainer(config)
    images, centres, labels = (tensor.flatten(0, 1).numpy() for tensor in tasks)
    batch = Batch(Faces(images.transpose(0, 2, 3, 1), None, centres), labels, None, trainer.loss)
    ours = jax.jit(jax.value_and_grad(lambda *given: trainer.method.meta_loss(*given)[0]))
    return ours(as_flax(reference.state_dict()), batch), (float(loss), as_flax(gradients))


def check_same_loss(config: ConfigDict) -> dict[str, float]:
    (ours, _), (theirs, _) = both_sides(config)
    np.testing.assert_allclose(ours, theirs, rtol=1e-4)
    return {"ours": float(ours), "pytorch": theirs}

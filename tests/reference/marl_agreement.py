"""MARL's meta-loss and its gradient, from the PyTorch reference and the product alike."""

from typing import Any

import jax
import numpy as np
import torch
from flax.traverse_util import unflatten_dict
from ml_collections import ConfigDict

from audd_jax.methods.marl.centres import au_centres
from audd_jax.methods.phase import Batch, Faces
from audd_jax.training.trainer import Trainer
from audd_jax.weights.layout import translate
from tests.reference.agreement import randomise
from tests.reference.torch_marl import TorchRegions, random_tasks


def as_flax(tensors: dict[str, torch.Tensor], renames: Any) -> dict[str, Any]:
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
        "backbone": unflatten_dict(translate(arrays, renames), "/") | {"branches": branches},
        "head": head,
    }


def both_sides(config: ConfigDict) -> tuple[Any, Any]:
    torch.manual_seed(0)
    plain = config.to_dict()
    reference, tasks = TorchRegions(plain["model"], len(config.aus)), random_tasks(plain)
    landmarks = config.model.image_size * torch.rand(*tasks[0].shape[:2], 468, 2).numpy()
    tasks = tasks[0], torch.tensor(np.array(au_centres(landmarks, config.aus))), tasks[2]
    randomise(reference)
    loss = reference.backward(tasks, plain, vectorised=False)
    gradients = {name: torch.zeros_like(value) for name, value in reference.state_dict().items()}
    gradients |= {name: value.grad for name, value in reference.named_parameters()}

    trainer = Trainer(config)
    images, _, labels = (tensor.flatten(0, 1).numpy() for tensor in tasks)
    faces = Faces(images.transpose(0, 2, 3, 1), None, landmarks.reshape(-1, 468, 2))
    batch, names = (
        Batch(faces, labels, None, trainer.loss),
        trainer.detector.architecture.backbone.renames,
    )
    ours = jax.jit(jax.value_and_grad(lambda *given: trainer.phases[0].loss(*given, None)[0]))
    return ours(as_flax(reference.state_dict(), names), batch), (
        float(loss),
        as_flax(gradients, names),
    )


def check_same_loss(config: ConfigDict) -> dict[str, float]:
    (ours, _), (theirs, _) = both_sides(config)
    np.testing.assert_allclose(ours, theirs, rtol=1e-4)
    return {"ours": float(ours), "pytorch": theirs}

"""A resolved config turned into the pieces that a step needs."""

from typing import Any

import jax
import numpy as np
from ml_collections import ConfigDict

from audd_jax.devices import replicated
from audd_jax.methods import build_method
from audd_jax.methods.interface import MODEL, State, model_params
from audd_jax.models.hybrid import initialise
from audd_jax.training.optimiser import build_optimiser, learning_rate
from audd_jax.training.step import Orders, build_step
from audd_jax.training.warm_start import carry_over
from audd_jax.weights.pretrained import fill
from audd_jax.weights.timm_layout import Tensors
from audd_jax.workdir.checkpoints import Checkpoints
from audd_jax.workdir.trained_model import TrainedModel, build_detector


class Trainer:
    def __init__(self, config: ConfigDict) -> None:
        self.config = config
        self.detector = build_detector(config)
        self.method = build_method(config, self.detector)
        self.optimiser = build_optimiser(config.optimiser)
        self.step = build_step(
            self.method, self.detector.architecture, self.optimiser, config.micro_batches
        )

    def orders(self, step: int) -> Orders:
        rate = learning_rate(self.config.optimiser, step, self.config.steps)
        return Orders(self.method.plan(step), np.uint32(self.config.seed), np.float32(rate))

    def initial_state(
        self, pretrained: Tensors | None, parent: TrainedModel | None = None
    ) -> State:
        return jax.device_put(self._new_state(pretrained, parent), replicated())

    def restored_state(self, checkpoints: Checkpoints, step: int) -> State:
        shapes = checkpoint_items(self._new_state(None))
        items = checkpoints.load(step, shapes, replicated())
        rest = items["training"]
        return State(rest["step"], rest["params"] | items["params"], rest["optimiser"])

    def _new_state(self, pretrained: Tensors | None, parent: TrainedModel | None = None) -> State:
        model_key, method_key = jax.random.split(jax.random.key(self.config.seed))
        model = initialise(self.detector, key=model_key)
        if pretrained is not None:
            model["backbone"] = fill(model["backbone"], pretrained, self.config.pretrained)
        if parent is not None:
            model = carry_over(model, self.config.aus, parent)
        params = model | self.method.init(key=method_key)
        # Every optimiser here starts at zero, and zeros made on the host compile nothing.
        shapes = {name: jax.eval_shape(self.optimiser.init, params[name]) for name in params}
        moments = jax.tree.map(lambda leaf: np.zeros(leaf.shape, leaf.dtype), shapes)
        return State(np.zeros((), np.int32), params, moments)


def checkpoint_items(state: State) -> dict[str, Any]:
    """The model apart from the rest, so that evaluation reads no more than it needs."""
    others = {name: group for name, group in state.params.items() if name not in MODEL}
    training = {"step": state.step, "params": others, "optimiser": state.optimiser}
    return {"params": model_params(state.params), "training": training}

"""A resolved config turned into the pieces that a step needs."""

from functools import cached_property, partial
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jaxtyping import PRNGKeyArray
from ml_collections import ConfigDict

from audd_jax.devices import replicate
from audd_jax.evaluation.protocol import Protocol
from audd_jax.methods import build_method
from audd_jax.methods.interface import MODEL, State, model_params
from audd_jax.methods.losses import AuLoss, balancing_weights, log_odds, rarity_weights
from audd_jax.models.detector import initialise, parameter_shapes
from audd_jax.models.parameters import Params
from audd_jax.training.feed import Feed
from audd_jax.training.optimiser import build_optimiser, learning_rate
from audd_jax.training.step import Orders, build_step
from audd_jax.training.warm_start import carry_over
from audd_jax.weights.pretrained import fill
from audd_jax.weights.timm_layout import Tensors
from audd_jax.workdir.checkpoints import load_first_intact, saved_steps
from audd_jax.workdir.trained_model import TrainedModel, build_detector


class Trainer:
    def __init__(self, config: ConfigDict, labels: np.ndarray | None = None) -> None:
        """The training `labels` give the rates that a weighted or balanced loss needs."""
        self.config = config
        self.detector = build_detector(config)
        self.method = build_method(config, self.detector)
        self._labels = np.zeros((0, len(config.aus))) if labels is None else labels
        self.loss = AuLoss(
            rarity_weights(self._labels) if config.loss.weighted else None,
            config.loss.dice,
            balancing_weights(self._labels, config.loss.balance) if config.loss.balance else None,
        )
        self.optimiser = build_optimiser(config.optimiser)
        self.step = build_step(
            self.method,
            self.detector,
            self.loss,
            self.optimiser,
            config.micro_batches,
            bool(config.degrade),
        )

    def orders(self, step: int) -> Orders:
        schedule = partial(learning_rate, self.config.optimiser)
        rate = self.method.learning_rate(step, self.config.steps, schedule)
        return Orders(self.method.plan(step), np.uint32(self.config.seed), np.float32(rate))

    def feed(self, protocol: Protocol) -> Feed:
        sizes = self.config.batch_size, self.config.micro_batches
        return Feed(self.detector, protocol.labelled, protocol.unlabelled, *sizes, self.config.seed)

    def initial_state(
        self, pretrained: Tensors | None, parent: TrainedModel | None = None
    ) -> State:
        model = initialise(self.detector, key=self._keys[0])
        if (balance := self.config.loss.balance) and "bias" in model["head"]:
            model["head"]["bias"] += (1 - balance) * log_odds(self._labels)  # the best constant
        if pretrained is not None:
            model["backbone"] = fill(model["backbone"], pretrained, self.config.pretrained)
        if parent is not None:
            model = carry_over(model, self.config.aus, parent)
        return replicate(self._state_around(model))

    def restored_state(self, workdir: Path) -> State:
        zeros = jax.tree.map(_zeros_like, parameter_shapes(self.detector))
        shapes = checkpoint_items(self._state_around(zeros))
        _, items = load_first_intact(workdir, saved_steps(workdir), shapes)
        rest = items["training"]
        params = rest["params"] | items["params"]
        return State(rest["step"], params, rest["optimiser"], rest.get("kept", {}))

    def _state_around(self, model: Params) -> State:
        params = model | self.method.init(key=self._keys[1])
        # Every optimiser here starts at zero, and zeros made on the host compile nothing.
        shapes = {name: jax.eval_shape(self.optimiser.init, params[name]) for name in params}
        state = State(np.zeros((), np.int32), params, jax.tree.map(_zeros_like, shapes))
        return self.method.begin(state, key=jax.random.fold_in(self._keys[1], 1))

    @cached_property
    def _keys(self) -> PRNGKeyArray:
        """The model's and the method's."""
        return jax.random.split(jax.random.key(self.config.seed))


def _zeros_like(leaf: jax.ShapeDtypeStruct) -> np.ndarray:
    return np.zeros(leaf.shape, leaf.dtype)


def checkpoint_items(state: State) -> dict[str, Any]:
    """The model apart from the rest, so that evaluation reads no more than it needs."""
    others = {name: group for name, group in state.params.items() if name not in MODEL}
    training = {"step": state.step, "params": others, "optimiser": state.optimiser}
    training |= {"kept": state.kept} if state.kept else {}
    return {"params": model_params(state.params), "training": training}

"""A resolved config turned into the pieces that a step needs."""

from collections.abc import Collection
from pathlib import Path
from typing import Any

import jax
import numpy as np
from flax.traverse_util import flatten_dict
from jaxtyping import PRNGKeyArray
from ml_collections import ConfigDict

from audd_jax.devices import replicate
from audd_jax.methods.losses import AuLoss, balancing_weights, log_odds, rarity_weights
from audd_jax.methods.phase import MODEL, State, model_params
from audd_jax.models.architecture import Tensors
from audd_jax.models.parameters import Params, initialise, parameter_shapes
from audd_jax.settings.loading import build_detector
from audd_jax.tables import METHODS
from audd_jax.training.loader import padded_size, phase_index
from audd_jax.training.optimiser import build_optimiser
from audd_jax.training.step import Step, StepInputs
from audd_jax.training.warm_start import carry_over
from audd_jax.weights.pretrained import fitted
from audd_jax.workdir.checkpoints import load_first_intact, saved_steps
from audd_jax.workdir.trained_model import TrainedModel


class Trainer:
    def __init__(
        self, config: ConfigDict, labels: np.ndarray | None = None, inherited: Collection[int] = ()
    ) -> None:
        """The training `labels` give the rates that a weighted or balanced loss needs."""
        self.config, self.detector = config, build_detector(config)
        phases = METHODS[config.method].phases(config, self.detector)
        self.phases = [phase for phase in phases if phase.steps]
        self._labels = np.zeros((0, len(config.aus))) if labels is None else labels
        self.loss = AuLoss(
            rarity_weights(self._labels) if config.loss.weighted else None,
            config.loss.dice,
            balancing_weights(self._labels, config.loss.balance) if config.loss.balance else None,
            config.loss.natural_rates,
            tuple(au in inherited for au in config.aus) if inherited else (),
        )
        self.optimiser = build_optimiser(config.optimiser)
        self.step = self.step_in(config.micro_batches or 1)

    def step_in(self, parts: int) -> Step:
        return Step(self.phases, self.loss, self.optimiser, parts, self.config.degrade)

    @property
    def images_on_a_device(self) -> int:
        """Returns the labelled images of a step, in the last phase, that each device takes."""
        return padded_size(self.phases[-1].sampler) // jax.device_count()

    def inputs(self, step: int) -> StepInputs:
        phase = self.phases[index := phase_index(self.phases, step)]
        rate = np.float32(phase.schedule(step))
        return StepInputs(index, phase.draw(step), np.uint32(self.config.seed), rate)

    def initial_state(
        self, pretrained: Tensors | None = None, parent: TrainedModel | None = None
    ) -> State:
        given = {}
        if pretrained is not None:
            shapes = parameter_shapes(self.detector)["backbone"]
            given = {"backbone": fitted(pretrained, shapes, self.config.pretrained)}
        model = initialise(self.detector, key=self._key(0), given=flatten_dict(given, sep="/"))
        if (balance := self.config.loss.balance) and "bias" in model["head"]:
            best_constant = (1 if self.config.loss.natural_rates else 1 - balance) * log_odds(
                self._labels
            )
            model["head"]["bias"] = np.float32(model["head"]["bias"] + best_constant)
        if parent is not None:
            model = carry_over(model, self.config.aus, parent)
        return self.begin(0, self._state_around(model))

    def begin(self, index: int, state: State) -> State:
        """Returns the state with which the phase of this index starts, on the devices."""
        return replicate(self.phases[index].begin(jax.device_get(state), key=self._key(2, index)))

    def blank_state(self) -> State:
        """Returns a state of the run's shapes, on the host."""
        zeros = self._state_around(jax.tree.map(_zeros_like, parameter_shapes(self.detector)))
        return self.phases[0].begin(zeros, key=self._key(2, 0))

    def restored_state(self, workdir: Path) -> State:
        shapes = checkpoint_items(self.blank_state())
        _, items = load_first_intact(workdir, saved_steps(workdir), shapes)
        rest = items["training"]
        params = rest["params"] | items["params"]
        return State(rest["step"], params, rest["optimiser"], rest.get("kept", {}))

    def forked_state(self, state: State, start: Path) -> State:
        """Returns a first step's state, with the model as far as the workdir `start` has come."""
        own = state.replace(
            params=model_params(state.params), optimiser=model_params(state.optimiser)
        )
        _, items = load_first_intact(start, saved_steps(start)[:1], checkpoint_items(own))
        return state.replace(
            step=items["training"]["step"],
            params=state.params | items["params"],
            optimiser=state.optimiser | items["training"]["optimiser"],
        )

    def _state_around(self, params: Params) -> State:
        kept = {"parent": jax.tree.map(np.array, params)} if self.loss.inherited else {}
        for index, phase in enumerate(self.phases):
            params = params | phase.init(key=self._key(1, index))
            kept |= phase.keeps()
        # Every optimiser here starts at zero, and zeros made on the host compile nothing.
        shapes = {name: jax.eval_shape(self.optimiser.init, params[name]) for name in params}
        return State(np.zeros((), np.int32), params, jax.tree.map(_zeros_like, shapes), kept)

    def _key(self, use: int, phase: int = 0) -> PRNGKeyArray:
        return jax.random.fold_in(jax.random.split(jax.random.key(self.config.seed), 3)[use], phase)


def _zeros_like(leaf: jax.ShapeDtypeStruct) -> np.ndarray:
    return np.zeros(leaf.shape, leaf.dtype)


def checkpoint_items(state: State) -> dict[str, Any]:
    """Puts the model apart from the rest, so that evaluation reads no more than it needs."""
    others = {name: group for name, group in state.params.items() if name not in MODEL}
    training = {"step": state.step, "params": others, "optimiser": state.optimiser}
    training |= {"kept": state.kept} if state.kept else {}
    return {"params": model_params(state.params), "training": training}

"""A model that JAX runs for the predictor, on any device. `Int8Model` offers the same."""

import hashlib
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import Self

import jax
import numpy as np

from audd_jax.evaluation.scoring import Scorer
from audd_jax.models.preprocessing import probabilities
from audd_jax.ops.numerics import Numerics, choose_numerics
from audd_jax.workdir.exported import open_model
from audd_jax.workdir.trained_model import TrainedModel

_MOST_CONSTANT_BYTES = 50_000_000


class JaxModel:
    def __init__(self, model: TrainedModel, precision: str = "float32") -> None:
        self._model = replace(
            model, detector=model.detector.clone(numerics=choose_numerics(precision))
        )
        self.aus, self.thresholds = model.detector.aus, model.thresholds.values
        self.alignment, self.warning = model.record.alignment, model.warning
        self.crop_side, self.precision = model.detector.architecture.framed_size, precision
        # On one device: left on all of them, each would compute the same batch.
        self.params = jax.device_put(model.params, jax.local_devices()[0])
        self.apply = partial(probabilities, self._model.detector)

    @classmethod
    def open(cls, folder: Path, precision: str) -> Self:
        return cls(open_model(folder), precision)

    @cached_property
    def score(self) -> Callable[..., jax.Array]:
        """Returns a function of one crop and its landmarks, each as a batch of one."""
        # On one face, XLA's own convolutions are faster than those that suit a batch.
        apply = partial(probabilities, self._model.detector.clone(numerics=Numerics()))
        # As constants, weights are prepared once and not for each face, but they swell the program.
        if sum(tensor.nbytes for tensor in jax.tree.leaves(self.params)) < _MOST_CONSTANT_BYTES:
            return jax.jit(partial(apply, self.params))
        return partial(jax.jit(apply), self.params)

    def scorer(self) -> Scorer:
        return Scorer(self._model.detector, self._model.params)

    def sha256(self) -> str:
        digest = hashlib.sha256(repr(self._model.detector.architecture).encode())
        for tensor in jax.tree.leaves(self.params):
            digest.update(np.ascontiguousarray(tensor).data)
        return digest.hexdigest()

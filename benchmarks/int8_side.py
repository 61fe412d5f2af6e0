"""A model as `audd export --int8` makes it and `audd predict` runs it, timed."""

from pathlib import Path

import jax
import numpy as np
from ml_collections import ConfigDict

from audd_jax.inference.lowering import lower
from audd_jax.inference.quantising import in_8_bits
from audd_jax.models.parameters import initialise
from audd_jax.ops.numerics import choose_numerics
from audd_jax.settings.loading import build_detector
from audd_jax.workdir.int8 import Int8Model
from benchmarks.timing import time_rounds
from data_pipelines.onnx_sessions import open_session
from tests.reference.workload import random_pixels


def infer(config: ConfigDict, seconds: float) -> dict[str, object]:
    detector, crops = build_detector(config), random_pixels(config)["labelled"]
    plain = lower(detector, initialise(detector, key=jax.random.key(0)))
    graph = in_8_bits(plain.SerializeToString(), crops)
    scorer = Int8Model(graph, open_session(graph), Path(), detector.aus, (), "", None).scorer()

    def submit() -> None:
        for batch in np.split(crops, len(crops) // scorer.batch_size):
            scorer.submit((batch, None), len(batch))

    results = time_rounds([submit] * 3, scorer.collect, len(crops), seconds)
    return results | {"best_dtype": np.dtype(choose_numerics().operands).name}

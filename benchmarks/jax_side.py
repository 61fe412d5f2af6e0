"""The product's own train step and scorer, timed."""

import time
from functools import partial

import jax
import numpy as np
from ml_collections import ConfigDict

from audd_jax.devices import divide, replicated
from audd_jax.evaluation.scoring import program
from audd_jax.models.parameters import initialise
from audd_jax.ops import dot
from audd_jax.ops.numerics import choose_numerics
from audd_jax.settings.loading import build_detector
from audd_jax.training.step import StepInputs
from audd_jax.training.trainer import Trainer
from benchmarks.timing import SITE_PAIRS, Figures, peak_resident_gb, time_rounds
from tests.reference.workload import inputs_for, random_pixels


def train(config: ConfigDict, seconds: float) -> Figures:
    trainer = Trainer(config)
    state, batch = trainer.initial_state(None), random_pixels(config)
    pixels, images = divide(batch), len(batch["labelled"]) + len(batch.get("unlabelled", ()))
    pairs = SITE_PAIRS if config.method == "audd" else SITE_PAIRS[:1]
    every_pair = [inputs_for(trainer, *sites) for sites in pairs]
    trainer.step.compile(state, [(inputs, pixels) for inputs in every_pair])

    def step(inputs: StepInputs) -> None:
        nonlocal state
        state, _ = trainer.step(state, inputs, pixels)

    calls = [partial(step, inputs) for inputs in every_pair]
    return time_rounds(calls, lambda: jax.block_until_ready(state), images, seconds) | _peak()


def infer(config: ConfigDict, seconds: float) -> Figures:
    detector = build_detector(config)
    params = jax.device_put(initialise(detector, key=jax.random.key(0)), replicated())
    pixels, results = divide((random_pixels(config)["labelled"], None)), []
    calls = [lambda: results.append(program(detector)(params, pixels))] * 3
    figures = time_rounds(
        calls, lambda: results[-1].block_until_ready(), config.batch_size, seconds
    )
    return figures | _peak()


def machine() -> dict[str, object]:
    """The best rate of one large product, in the type that training uses here."""
    numerics, device = choose_numerics(), jax.devices()[0]
    size = 2048 if device.platform == "cpu" else 8192
    x = jax.random.normal(jax.random.key(0), (size, size), numerics.operands)
    product, durations = jax.jit(lambda a, b: dot(a, b, numerics)), []
    for _ in range(10):
        start = time.perf_counter()
        jax.block_until_ready([product(x, x) for _ in range(4)])
        durations.append((time.perf_counter() - start) / 4)
    return {
        "platform": device.platform,
        "device": device.device_kind,
        "dtype": np.dtype(numerics.operands).name,
        "flops": 2 * size**3 / min(durations),
    }


def _peak() -> Figures:
    stats = jax.devices()[0].memory_stats()
    return {"peak_gb": stats["peak_bytes_in_use"] / 1e9 if stats else peak_resident_gb()}

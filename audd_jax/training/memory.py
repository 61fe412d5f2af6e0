"""Choosing the number of micro-batches, from what the compiled steps need and a device has."""

import math
import sys
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
from jax.experimental import multihost_utils

from audd_jax.methods.phase import State
from audd_jax.training.step import StepInputs
from audd_jax.training.trainer import Trainer

_USABLE = 0.9  # of the limit. The rest is for batches read ahead and the allocator's gaps.


def memory_limit() -> float:
    """Returns the bytes that JAX may take on each device. A CPU states no limit."""
    stats = [device.memory_stats() or {} for device in jax.local_devices()]
    return min(each.get("bytes_limit") or math.inf for each in stats)


def bytes_needed(program: jax.stages.Compiled) -> tuple[int, int]:
    """Returns what a program takes on a device: for its inputs and results, and as workspace."""
    sizes: Any = program.memory_analysis()
    held = sizes.argument_size_in_bytes + sizes.output_size_in_bytes - sizes.alias_size_in_bytes
    return held, sizes.temp_size_in_bytes


def compile_to_fit(
    trainer: Trainer, state: State, examples: Sequence[tuple[StepInputs, Any]], limit: float
) -> None:
    """Compiles these steps. Unless the config says how many, it adds parts until they fit."""
    trainer.step.compile(state, examples)
    if trainer.config.micro_batches or limit == math.inf:
        return
    while (parts := _more_parts(trainer, _USABLE * limit)) > trainer.step.micro_batches:
        print(
            f"The step does not fit the device's {limit / 2**30:.1f} GiB. Compiling it in {parts} "
            "micro-batches, which give the same update ...",
            file=sys.stderr,
        )
        trainer.step = trainer.step_in(parts)
        trainer.step.compile(state, examples)


def _more_parts(trainer: Trainer, room: float) -> int:
    """Returns the parts that would fit if the workspace were in proportion to a part's images.

    Some of it does not shrink, so the answer may be too low, and is checked by compiling.
    """
    images = trainer.images_on_a_device
    in_a_part = math.ceil(images / trainer.step.micro_batches)
    needs = map(bytes_needed, trainer.step.programs.values())
    share = min(1, *((room - held) / max(workspace, 1) for held, workspace in needs))
    parts = math.ceil(images / max(math.floor(share * in_a_part), 1))
    return int(multihost_utils.process_allgather(np.int32(parts)).max())  # hosts' cards may differ

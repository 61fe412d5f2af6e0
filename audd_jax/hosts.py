"""Several processes as one run, through `jax.distributed`."""

import hashlib
import os
import signal
import sys
import threading
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import jax
import numpy as np
from jax.experimental import multihost_utils

from data_pipelines.errors import UserError

_SILENCE_SECONDS = 30  # after which a host counts as dead


class Stopped(UserError):
    """The run was asked to end, and every host has."""


@contextmanager
def joined(
    coordinator: str | None, hosts: int | None, host: int | None, *, stops_itself: bool
) -> Iterator[None]:
    """Joins the hosts that are named or, if none are, the other tasks of an `srun`.

    With `stops_itself`, JAX catches SIGTERM and leaves it to the training loop.
    """
    if (hosts or int(os.environ.get("SLURM_STEP_NUM_TASKS", "1"))) == 1 and not coordinator:
        yield
        return
    jax.config.update("jax_enable_preemption_service", stops_itself)
    # JAX would listen on every interface even then.
    on_loopback = (coordinator or "").startswith(("127.", "localhost:"))
    try:
        jax.distributed.initialize(
            coordinator,
            hosts,
            host,
            cluster_detection_method="deactivate" if coordinator else "slurm",
            coordinator_bind_address=coordinator if on_loopback else None,
            heartbeat_timeout_seconds=_SILENCE_SECONDS,
        )
    except (ValueError, IndexError, KeyError) as error:
        raise UserError(
            f"Cannot join the other hosts ({error}). Outside srun, give each process "
            "--coordinator=ADDRESS:PORT, --hosts=N and its own --host from 0 to N - 1."
        ) from error
    try:
        yield
    except Stopped:
        raise
    except KeyboardInterrupt:
        os._exit(130)
    except Exception as error:
        expected = isinstance(error, UserError | OSError | jax.errors.JaxRuntimeError)
        cause = error if expected else traceback.format_exc()
        print(f"audd: error: on host {jax.process_index()}: {cause}", file=sys.stderr, flush=True)
        # A normal exit waits for the others, which may be waiting for this one's next step.
        os._exit(1)


@contextmanager
def stop_requests() -> Iterator[Callable[[int], bool]]:
    """Yields whether SIGTERM came, a scheduler's notice. Ask after each step, on every host."""
    if jax.process_count() > 1:  # JAX catches the signal, and has all hosts agree on a step
        yield multihost_utils.reached_preemption_sync_point
        return
    requested = threading.Event()
    previous = signal.signal(signal.SIGTERM, lambda *_: requested.set())
    try:
        yield lambda step: requested.is_set()
    finally:
        signal.signal(signal.SIGTERM, previous)


def is_first() -> bool:
    """The first host alone writes logs and results."""
    return jax.process_index() == 0


def wait_for_all(place: str) -> None:
    if jax.process_count() > 1:
        multihost_utils.sync_global_devices(place)


def require_same(*settings: Any) -> None:
    """Tasks that were meant as separate runs would otherwise average their gradients."""
    if jax.process_count() == 1:
        return
    digest = np.frombuffer(hashlib.sha256(repr(settings).encode()).digest(), np.uint8)
    if (multihost_utils.process_allgather(digest) != digest).any():
        raise UserError(
            "The hosts of this run differ in their settings, data or workdir. If they are meant "
            "as separate runs, pass --hosts=1."
        )

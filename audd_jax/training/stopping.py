"""SIGTERM, which is how a scheduler gives notice."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import jax
from jax.experimental import multihost_utils


@contextmanager
def stop_requests() -> Iterator[Callable[[int], bool]]:
    """Yields whether to stop after a step. Ask it after each one, on every host."""
    if jax.process_count() > 1:  # JAX catches the signal, and has all hosts agree on a step
        yield multihost_utils.reached_preemption_sync_point
        return
    requested = threading.Event()
    previous = signal.signal(signal.SIGTERM, lambda *_: requested.set())
    try:
        yield lambda step: requested.is_set()
    finally:
        signal.signal(signal.SIGTERM, previous)

"""Process-wide settings that make runs fast. Commands apply them; importing the package doesn't."""

import atexit
import gc
import os
from contextlib import suppress
from functools import cache
from pathlib import Path

import platformdirs

from audd_jax.heap import keep_freed_memory
from data_pipelines.atomic import atomic_path

CACHE_BYTES = 2 * 10**9


def tune_process(*, with_jax: bool = True) -> None:
    gc.set_threshold(100_000)  # importing and tracing make millions of objects, and few cycles
    atexit.register(gc.freeze)  # or the last collection would visit them all
    if with_jax:
        import jax

        # glibc keeps large blocks for the main thread only, so CPU programs must run on that.
        jax.config.update("jax_cpu_enable_async_dispatch", False)
        _use_compilation_cache()
    if not with_jax or jax.default_backend() == "cpu":
        keep_freed_memory()


def _use_compilation_cache() -> None:
    """The folder that JAX was given, or else one private to the user, since entries are code.

    Several hosts get none unasked. Only the first would write it, and on resuming it would skip
    the autotuning in which hosts with disks of their own wait for it.
    """
    import jax

    _write_entries_whole()
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.0)
    if jax.config.values["jax_compilation_cache_dir"] or jax.process_count() > 1:
        return
    folder = platformdirs.user_cache_path("audd-jax") / "compiled"
    with suppress(OSError):  # a read-only home costs time, and nothing else
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    if os.access(folder, os.W_OK):
        with suppress(FileNotFoundError):  # another command is pruning it
            _prune(folder)
        jax.config.update("jax_compilation_cache_dir", str(folder))


@cache
def _write_entries_whole() -> None:
    """JAX writes an entry in place and never replaces it, so a kill or two writers spoil it."""
    with suppress(ImportError):  # the class is private, and has no public counterpart
        from jax._src.lru_cache import LRUCache

        in_place = LRUCache.put

        def put(self: LRUCache, key: str, value: bytes) -> None:
            if self.eviction_enabled or "://" in str(self.path):  # locked, or in a bucket
                return in_place(self, key, value)
            with atomic_path(Path(self.path) / f"{key}-cache") as partial:
                partial.write_bytes(value)

        LRUCache.put = put  # type: ignore[method-assign]


def _prune(folder: Path) -> None:
    """Deletes the programs used longest ago. JAX's own limit would lock the folder at each use."""
    entries = [(path.stat(), path) for path in folder.glob("*-cache")]
    total = 0
    for status, path in sorted(entries, key=lambda entry: -entry[0].st_atime):
        if (total := total + status.st_size) > CACHE_BYTES:
            path.unlink()

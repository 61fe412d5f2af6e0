"""Process-wide settings that make runs fast. Commands apply them; importing the package doesn't."""

import ctypes
import platform

import jax
import platformdirs

_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4  # from glibc's malloc.h


def tune_process() -> None:
    _keep_freed_memory()
    _use_compilation_cache()


def _keep_freed_memory() -> None:
    """XLA:CPU frees a step's workspace after each step, and glibc would unmap it.

    Faulting those pages in again costs a third of the step.
    """
    # glibc keeps large blocks for the main thread only, so CPU programs must run on that.
    jax.config.update("jax_cpu_enable_async_dispatch", False)
    if platform.libc_ver()[0] == "glibc" and jax.default_backend() == "cpu":
        ctypes.CDLL(None).mallopt(_M_MMAP_MAX, 0)
        ctypes.CDLL(None).mallopt(_M_TRIM_THRESHOLD, -1)


def _use_compilation_cache() -> None:
    """The folder that JAX was given, or else one private to the user, since entries are code."""
    if not jax.config.values["jax_compilation_cache_dir"]:
        folder = platformdirs.user_cache_path("audd-jax") / "compiled"
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        jax.config.update("jax_compilation_cache_dir", str(folder))
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.0)

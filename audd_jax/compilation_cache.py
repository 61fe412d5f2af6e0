"""Compiled programs kept between runs."""

import jax
import platformdirs


def use_compilation_cache() -> None:
    """Use the folder that JAX was given, or else one private to the user: entries are code."""
    if not jax.config.jax_compilation_cache_dir:
        folder = platformdirs.user_cache_path("audd-jax") / "compiled"
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        jax.config.update("jax_compilation_cache_dir", str(folder))
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.0)

"""One measurement in a process of its own, so that its start-up and memory are its alone."""

import importlib
import json
import subprocess
import sys
import tempfile
from os import environ
from pathlib import Path
from typing import Any


def in_new_process(job: str, cache: Path | None = None, **arguments: Any) -> dict[str, Any]:
    """Run a job with empty compilation caches, or with those in `cache`."""
    with tempfile.TemporaryDirectory() as scratch:
        folders = ("JAX_COMPILATION_CACHE_DIR", "TORCHINDUCTOR_CACHE_DIR", "TRITON_CACHE_DIR")
        environment = environ | {name: str(Path(cache or scratch, name)) for name in folders}
        command = [sys.executable, "-m", "benchmarks.worker", job, json.dumps(arguments)]
        done = subprocess.run(command, env=environment, stdout=subprocess.PIPE, check=True)
    return json.loads(done.stdout.splitlines()[-1])


def _run(job: str, arguments: dict[str, Any]) -> Any:
    """Imports are late so that neither side pays for loading the other."""
    module, function = job.split(".")
    if module != "torch_side":
        from audd_jax.settings.loading import from_flat
        from audd_jax.startup import tune_process

        tune_process()
        if "config" in arguments:
            arguments["config"] = from_flat(arguments["config"])
    package = "tests.reference" if module.endswith("agreement") else "benchmarks"
    return getattr(importlib.import_module(f"{package}.{module}"), function)(**arguments)


if __name__ == "__main__":
    print(json.dumps(_run(sys.argv[1], json.loads(sys.argv[2]))))

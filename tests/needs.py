"""What some tests need beyond the project. Users get a skip with the reason; `.ci/run` fails."""

import importlib
import os
from pathlib import Path

import pytest

SHARED = Path(os.environ.get("AUDD_TEST_DATA", Path(__file__).parents[2] / "shared" / "data"))


def unavailable(reason):
    if os.environ.get("AUDD_TEST_NO_SKIPS"):
        pytest.fail(f"{reason}; AUDD_TEST_NO_SKIPS forbids skipping", pytrace=False)
    pytest.skip(reason)


def shared(name):
    """A file or folder of the test data, which is kept outside the repository."""
    if not (SHARED / name).exists():
        unavailable(f"needs the test data {name} in ../shared/data or $AUDD_TEST_DATA")
    return SHARED / name


def module(name):
    try:
        return importlib.import_module(name)
    except ImportError:
        unavailable(f"needs the optional package {name}")


def download(repository):
    import huggingface_hub

    try:
        return huggingface_hub.hf_hub_download(repository, "model.safetensors")
    except Exception:  # a proxy's refusal is no OSError
        unavailable(f"needs to download {repository}")

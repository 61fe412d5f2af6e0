import pytest

from tests.tiny import TINY


@pytest.fixture(scope="session")
def settings(data_dir):
    """Those of `tiny_run`."""
    return TINY | {"data_dir": data_dir, "source": "left", "target": "right"}


@pytest.fixture(scope="session")
def quick(settings):
    """One program and few tensors, so that a process starts and saves sooner."""
    least = {"model.network": "plain", "model.stage_depths": 1, "model.image_size": 16}
    return settings | least | {"method": "source", "log_every": 1}

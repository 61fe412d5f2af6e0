import os

import pytest

from tests import needs

# Set before JAX is imported, here and in the processes that tests start.
os.environ.setdefault("JAX_NUM_CPU_DEVICES", "4")
os.environ.setdefault("JAX_NUMPY_RANK_PROMOTION", "raise")
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")


@pytest.fixture(scope="session")
def face_models():
    os.environ["AUDD_FACE_MODELS"] = str(needs.shared("face-models"))

import os
from pathlib import Path

import pytest

from tests import needs, processes

# Set before JAX is imported, here and in the processes that tests start.
os.environ.setdefault("JAX_NUM_CPU_DEVICES", "4")
os.environ.setdefault("JAX_DISABLE_MOST_OPTIMIZATIONS", "1")  # compiling is most of the time
os.environ.setdefault("XLA_FLAGS", "--xla_cpu_parallel_codegen_split_count=1")
os.environ.setdefault("JAX_NUMPY_RANK_PROMOTION", "raise")
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
# The tests' own, so that they neither fill the user's cache nor read from it.
CACHE = Path(__file__).parents[1] / ".pytest_cache"
os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", str(CACHE / "compiled"))
os.environ["XDG_STATE_HOME"] = str(CACHE / "state")
# Or each of the many processes that tests start would compile JAX's source anew.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
# Started first, so that no worker is left with one of them at the end.
LONGEST = (
    "test_install",
    "test_gpu_programs",
    "test_runs",
    "test_paper_configs",
    "test_hosts",
    "test_plus_runs",
    "test_faults",
)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if item.path.parent.name == "cluster":
            item.add_marker("slow")
    places = {name: place for place, name in enumerate(LONGEST)}
    items.sort(key=lambda item: places.get(item.path.stem, len(LONGEST)))


@pytest.fixture(autouse=True, scope="session")
def tuned_as_the_commands_are():
    from audd_jax.startup import tune_process

    tune_process()


@pytest.fixture(autouse=True)
def no_process_outlives_its_test():
    yield
    while processes.running:
        processes.running.pop().kill()


@pytest.fixture(scope="session")
def face_models():
    os.environ["AUDD_FACE_MODELS"] = str(needs.shared("face-models"))


@pytest.fixture(scope="session")
def manifests(tmp_path_factory):
    """`left` and `right`: 40 drawn people with 3 pictures each, and their labels.csv."""
    from data_pipelines.drawn.datasets import DOMAINS, draw_manifest

    return {
        name: draw_manifest(domain, tmp_path_factory.mktemp(name), frames=3)
        for name, domain in zip(("left", "right"), DOMAINS.values(), strict=True)
    }


@pytest.fixture(scope="session")
def data_dir(manifests, tmp_path_factory):
    from data_pipelines.importers.manifest import list_frames
    from data_pipelines.preparation.prepare import prepare

    folder = tmp_path_factory.mktemp("data")
    for name, manifest in manifests.items():
        prepare(list_frames(manifest), folder, name, aligned=True)
    return folder


@pytest.fixture(scope="session")
def tiny_run(data_dir, tmp_path_factory):
    """A finished AUDD workdir. Copy it before changing it."""
    from audd_jax.training.run import train
    from tests.tiny import tiny_config

    workdir = tmp_path_factory.mktemp("tiny_run")
    train(tiny_config(data_dir=data_dir), workdir)
    return workdir

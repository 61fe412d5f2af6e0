import pytest

from audd_jax.cli.main import main
from data_pipelines.storage.dataset import open_dataset


@pytest.fixture
def data_dir(tmp_path):
    return tmp_path / "prepared"


@pytest.fixture
def prepare(data_dir):
    """Run `audd prepare` and open what it stored."""

    def run(*words, name="set"):
        assert main(["prepare", *map(str, words), "--name", name, "--data-dir", str(data_dir)]) == 0
        return open_dataset(data_dir, name)

    return run


@pytest.fixture
def refusal(data_dir, capsys):
    """Run an `audd prepare` that must fail, and give its one line."""

    def run(*words, name="set"):
        capsys.readouterr()
        assert main(["prepare", *map(str, words), "--name", name, "--data-dir", str(data_dir)]) == 1
        error = capsys.readouterr().err
        message = error[error.index("audd: error: ") :]  # a progress bar may come first
        assert message.count("\n") == 1
        return message

    return run

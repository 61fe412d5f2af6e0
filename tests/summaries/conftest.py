import pytest

from audd_jax.cli.main import main


@pytest.fixture
def audd(tmp_path, monkeypatch, capsys):
    """Runs a command in `tmp_path`. Returns its output or, with `fails`, its one line of error."""
    monkeypatch.chdir(tmp_path)

    def run(*words, fails=False):
        status = main(list(map(str, words)))
        out, err = capsys.readouterr()
        assert status == fails, out + err
        assert not fails or (err.startswith("audd: error: ") and err.count("\n") == 1)
        return err if fails else out

    return run

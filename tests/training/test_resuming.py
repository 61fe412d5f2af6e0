"""Which command goes on with a stored run, with which values, and what is noted."""

import copy
import errno
import json
import shutil
import tarfile

import pytest

from audd_jax.settings import defaults, loading
from audd_jax.settings.loading import flatten, load_config, override, relevant
from audd_jax.settings.stored import ADDED, stored_config
from audd_jax.studies.grid import load_study
from audd_jax.studies.runner import distinct_runs, workdir_of
from audd_jax.training.run import plan_run, train
from audd_jax.workdir import checkpoints
from audd_jax.workdir.record import read_record
from data_pipelines.errors import UserError
from tests.processes import ROOT
from tests.tiny import TINY, cut_back, tiny_config


def own_file(tmp_path, *lines):
    body = "\n    ".join(['config = shipped_config("small")', *lines, "return config"])
    text = f"from audd_jax.settings.loading import shipped_config\ndef get_config():\n    {body}"
    (tmp_path / "mine.py").write_text(text)
    return tmp_path / "mine.py"


@pytest.mark.parametrize("name", ["small", "dinov2", "demo"])
def test_epochs_set_the_length_whatever_steps_the_config_has(name, data_dir):
    values = {"data_dir": data_dir, "source": "left", "target": "right", "epochs": 4}
    assert plan_run(override(load_config(name), values)).record.config.steps == 4 * 72 / 16
    assert plan_run(override(load_config(name), values | {"steps": 7})).record.config.steps == 7


def test_a_users_file_may_set_epochs_and_turn_a_default_off(tmp_path):
    lines = "config.epochs = 4", "config.degrade = False"
    config = load_config(own_file(tmp_path, *lines))
    assert (config.steps, config.degrade, config.model.levelled) == (None, False, True)


def test_keys_that_the_method_never_reads_block_no_resume(tiny_run, data_dir):
    unread = {"dann.weight": 9, "marl.tasks": 2, "audd.rounds": 1, "epochs": 3}
    assert plan_run(tiny_config(data_dir=data_dir, **unread), tiny_run).record.config.steps == 10


def test_keys_that_the_method_never_reads_make_no_second_run(tmp_path):
    grid = '[[grid]]\nconfig = "small"\nmethod = ["source", "dann"]\ndann.weight = [0.1, 0.2]'
    (tmp_path / "grid.toml").write_text(grid)
    runs = distinct_runs(load_study(str(tmp_path / "grid.toml"), {}))
    assert [run.config.method for run in runs] == ["source", "dann", "dann"]


def test_a_changed_default_leaves_a_run_its_own_value(
    tiny_run, data_dir, tmp_path, monkeypatch, capsys
):
    shipped = shutil.copytree(loading.SHIPPED, tmp_path / "configs")
    text = (shipped / "small.py").read_text()
    (shipped / "small.py").write_text(text.replace("decay = 0.05", "decay = 0.2"))
    monkeypatch.setattr(loading, "SHIPPED", shipped)
    (shipped / "mine.py").write_text(text.replace("config.steps = 1000", "config.epochs = 5"))
    assert "epochs" in defaults.assigned(load_config(shipped / "mine.py"))
    assert tiny_config().optimiser.weight_decay == 0.2
    resumed = plan_run(tiny_config(data_dir=data_dir), tiny_run).record.config
    assert relevant(resumed) == relevant(read_record(tiny_run).config)
    assert "optimiser.weight_decay was 0.05 and is now 0.2" in capsys.readouterr().err
    with pytest.raises(UserError, match=r"optimiser\.weight_decay was"):  # now the user asks for it
        plan_run(tiny_config(data_dir=data_dir, **{"optimiser.weight_decay": 0.2}), tiny_run)


def test_a_flag_that_is_left_out_or_another_method_is_refused(tiny_run, data_dir):
    flags = TINY | {"data_dir": data_dir, "source": "left", "target": "right"}
    del flags["batch_size"]
    with pytest.raises(UserError, match="batch_size was 8 and is now 16"):
        plan_run(override(load_config("small"), flags), tiny_run)
    with pytest.raises(UserError, match="method was 'audd' and is now 'audd_plus'"):
        plan_run(tiny_config(data_dir=data_dir, method="audd_plus"), tiny_run)


def test_a_stored_audd_plus_run_is_source_with_its_values_whatever_the_recipe_becomes(tmp_path):
    with tarfile.open(ROOT / "tests/released/ae18007.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    stored = read_record(tmp_path / "plus").config
    assert (stored.method, stored.optimiser.name, stored.degrade) == ("source", "muon", True)
    words = json.loads((tmp_path / "commands.json").read_text())["plus"]["words"][1:]
    flags = dict(word.removeprefix("--config.").split("=") for word in words)
    config = override(load_config("small"), flags | {"data_dir": tmp_path / "data"})
    assert relevant(plan_run(config, tmp_path / "plus").record.config) == relevant(stored)


def test_every_key_since_the_first_release_has_its_earlier_value(monkeypatch):
    with tarfile.open(ROOT / "tests/released/0.1.0.tar.xz") as archive:
        (name,) = (name for name in archive.getnames() if name.endswith("run/config.json"))
        first = json.load(archive.extractfile(name))
    assert relevant(defaults.defaults()).keys() <= first.keys() | ADDED.keys()
    later = loading.with_values(defaults.defaults(), {"degrade": True})
    monkeypatch.setattr(loading, "defaults", lambda: later)
    assert flatten(stored_config(first))["degrade"] is False


def test_other_code_is_noted_and_recorded_but_not_refused(tiny_run, data_dir, tmp_path, capsys):
    (code,) = read_record(tiny_run).code
    assert code["version"] and len(code["digest"]) == 12
    plan_run(tiny_config(data_dir=data_dir), tiny_run)
    assert "Note" not in capsys.readouterr().err
    workdir = cut_back(tiny_run, tmp_path, 8)
    (workdir / "run.json").write_text(
        (workdir / "run.json").read_text().replace(code["digest"], "abc")
    )
    record = plan_run(tiny_config(data_dir=data_dir), workdir).record
    assert "trained by other code" in capsys.readouterr().err
    assert [each["digest"] for each in record.code] == ["abc", code["digest"]]


@pytest.mark.parametrize(
    "fault",
    [OSError(errno.EIO, "Input/output error"), ValueError("Error reading [os_error_code='116']")],
)
def test_a_passing_fault_of_the_disk_is_no_damage(tiny_run, data_dir, tmp_path, monkeypatch, fault):
    workdir, faults, load = (
        cut_back(tiny_run, tmp_path, 10),
        [fault],
        checkpoints.ocp.load_checkpointables,
    )

    def failing_once(*given):
        if faults:
            raise faults.pop()
        return load(*given)

    monkeypatch.setattr(checkpoints.ocp, "load_checkpointables", failing_once)
    with pytest.raises(UserError, match="no sign of damage"):
        train(tiny_config(data_dir=data_dir), workdir)
    train(tiny_config(data_dir=data_dir), workdir)
    assert checkpoints.saved_steps(workdir) == [10, 8] and not any(workdir.glob("damaged-*"))


def study_of(tmp_path, lines, **overrides):
    (tmp_path / "grid.toml").write_text(f'[[grid]]\nconfig = "small"\n{lines}')
    return distinct_runs(load_study(str(tmp_path / "grid.toml"), overrides))


def test_a_grids_epochs_name_the_run_and_give_way_to_the_commands_steps(tmp_path):
    (run,) = study_of(tmp_path, "epochs = 50")
    assert run.name.endswith("epochs=50") and run.config.steps is None
    assert [run.config.steps for run in study_of(tmp_path, "epochs = [10, 20]", steps="2")] == [2]


def test_a_study_finds_its_runs_under_the_names_of_format_1(tmp_path):
    (run,) = study_of(tmp_path, "degrade = true\nmicro_batches = 2")
    assert workdir_of(run, tmp_path).name == "small-audd-fold1-seed0"
    (then := tmp_path / "runs/small-audd-fold1-seed0-degrade=True-micro_batches=2").mkdir(
        parents=True
    )
    assert workdir_of(run, tmp_path) == then


def test_copies_and_whole_sections_keep_track_of_what_was_assigned():
    config = copy.deepcopy(load_config("small"))
    config.model, config.degrade = dict(config.model.to_dict(), width=64), None
    config.loss.update(balance=0.0)
    assert defaults.assigned(copy.deepcopy(config)) == {"model.width", "loss.balance"}
    assert {path.stem for path in loading.SHIPPED.glob("*.py")} == loading.CONFIGS


@pytest.mark.parametrize(
    ("run", "change", "complaint"),
    [("audd", {"steps": None}, "steps was 16"), ("plus", {"optimiser.name": "adamw"}, "name was")],
)
def test_a_run_of_format_1_still_refuses_another_command(tmp_path, run, change, complaint):
    with tarfile.open(ROOT / "tests/released/ae18007.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    words = json.loads((tmp_path / "commands.json").read_text())[run]["words"][1:]
    flags = dict(word.removeprefix("--config.").split("=") for word in words) | change
    flags = {key: value for key, value in flags.items() if value is not None}
    with pytest.raises(UserError, match=complaint):
        plan_run(
            override(load_config("small"), flags | {"data_dir": tmp_path / "data"}), tmp_path / run
        )

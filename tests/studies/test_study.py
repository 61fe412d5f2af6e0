import gc
import json
import re
import shutil
from dataclasses import replace

import jax
import numpy as np
import pandas as pd
import pytest
from scipy.stats import ttest_rel

from audd_jax.cli.main import main
from audd_jax.studies.formats import latex, markdown
from audd_jax.studies.grid import load_study
from audd_jax.studies.runner import distinct_runs, result_file
from audd_jax.studies.starts import start_name
from audd_jax.studies.summary import summarise
from audd_jax.training.run import train
from audd_jax.workdir.logs import read_metrics
from audd_jax.workdir.trained_model import restore_model
from data_pipelines.errors import UserError
from tests.tiny import flattened, prepared_with, tiny_config, tiny_flags


def study_file(tmp_path, text):
    (tmp_path / "mine.toml").write_text(text)
    return str(tmp_path / "mine.toml")


def pretend_finished(study, out, aus, f1_of):
    for run in study.runs:
        f1 = dict.fromkeys(aus, f1_of(run.config))
        result = {"f1": f1, "mean_f1": f1_of(run.config), "collapse": None, "selected_by": "last"}
        result |= {"dataset": run.config.target, "split": "test"}
        result |= {"always_present_f1": dict.fromkeys(aus, 30), "mean_always_present_f1": 30}
        result["stored_split"] = f"part{run.config.fold}"
        result_file(study, run, out).parent.mkdir(parents=True)
        result_file(study, run, out).write_text(json.dumps(result))


@pytest.mark.slow
def test_slices_finished_runs_and_changed_settings(data_dir, manifests, tmp_path, capsys):
    study = study_file(
        tmp_path,
        '[[grid]]\nconfig = "small"\npair = "left -> right"\nmethod = "source"\nseed = [0, 1]',
    )
    command = ["study", study, "--out", str(tmp_path), *tiny_flags(data_dir=data_dir)]
    assert main([*command, "--slice", "2/2"]) == 0
    assert "1 seeds unfinished" in capsys.readouterr().out
    main([*command, "--dry-run"])
    assert [line.split()[0] for line in capsys.readouterr().out.splitlines()] == [
        "waiting",
        "finished",
        "2",
    ]
    assert main(command) == 0
    assert capsys.readouterr().err.count("already finished") == 1

    means = [
        json.loads(path.read_text())["mean_f1"] for path in tmp_path.glob("runs/*/eval/*.json")
    ]
    row = pd.read_csv(tmp_path / "tables" / "mine.csv").query("au == 'mean'").iloc[0]
    assert (row["f1"], row["sd"]) == pytest.approx(
        (np.mean(means), np.std(means, ddof=1)), abs=0.01
    )

    def relabel(table):
        table["AU01"] = 1 - table["AU01"]

    shutil.rmtree(next(tmp_path.glob("runs/*seed0/checkpoints")))
    assert main(command) == 0
    assert "Training" not in capsys.readouterr().err
    assert main([*command, "--config.steps=12"]) == 1
    assert capsys.readouterr().err.count("steps was 10 and is now 12") == 2
    # Other test labels: one run is scored again, and the one with no checkpoint cannot be.
    shutil.copytree(data_dir / "left", tmp_path / "left")
    prepared_with(relabel, manifests["right"], tmp_path, "right")
    assert main([*command, f"--config.data_dir={tmp_path}"]) == 1
    assert "already finished" not in capsys.readouterr().err


def test_a_dry_run_names_missing_datasets_and_writes_nothing(tmp_path, capsys):
    out = tmp_path / "out"
    main(["study", "table4", "--out", str(out), "--dry-run", f"--config.data_dir={tmp_path}"])
    printed = capsys.readouterr().out
    assert "36 runs" in printed
    assert "audd prepare bp4d" in printed
    assert "audd prepare disfa" in printed
    assert not out.exists()


def test_equal_runs_are_shared_within_and_between_studies():
    names = {
        study: {run.name for run in distinct_runs(load_study(study, {"seed": "0"}))}
        for study in ("table4", "table6", "figure6")
    }
    assert [len(each) for each in names.values()] == [12, 48, 9]
    assert set.intersection(*names.values()) == {"bp4d_to_disfa-bp4d-disfa-audd-fold1-seed0"}


@pytest.mark.parametrize(("aus", "beside"), [([1, 2, 4, 6, 12], True), ([1, 2, 4, 6], False)])
def test_folds_are_averaged_and_the_paper_stands_beside_its_own_aus(tmp_path, aus, beside):
    text = '[[grid]]\nconfig = "bp4d_to_disfa"\nfold = [1, 2]\nseed = [0, 1, 2]'
    study = load_study(study_file(tmp_path, text), {})
    pretend_finished(
        study, tmp_path, [f"AU{au:02d}" for au in aus], lambda c: 10 * c.fold + 2 * c.seed
    )
    printed = markdown(summarise(study, tmp_path, []))
    assert "| 17.0 ± 2.0 | 3 |" in printed
    assert ("| audd (paper) | 37.8 | 38.1 | 56.3 | 53.0 | 67.6 | 50.6 | - |" in printed) == beside
    assert ("| P-MCD (paper) |" in printed) == beside


def test_gains_are_paired_by_seed_and_measured_from_the_source(tmp_path):
    text = (
        '[[grid]]\nconfig = "small"\npair = "a -> b"\nmethod = ["audd", "source"]\nseed = [0, 1, 2]'
    )
    study = load_study(study_file(tmp_path, text), {})
    f1 = {"source": [40, 50, 60], "audd": [43, 55, 64]}
    pretend_finished(study, tmp_path, ["AU01"], lambda config: f1[config.method][config.seed])
    [table] = summarise(study, tmp_path, [])
    audd, source, trivial = table.lines
    assert audd.interval == pytest.approx(ttest_rel(f1["audd"], f1["source"]).confidence_interval())
    assert (audd.gain, source.gain, trivial.f1["mean"]) == (4, None, 30)
    assert "| 3 | +4.0 (+1.5 to +6.5) |" in markdown([table])


@pytest.mark.slow
def test_runs_forked_from_one_start_equal_runs_trained_alone(data_dir, tiny_run, tmp_path, capsys):
    text = '[[grid]]\nconfig = "small"\npair = "left -> right"\nmethod = ["source", "audd"]'
    command = ["study", study_file(tmp_path, text), "--out", str(tmp_path)]
    assert main([*command, *tiny_flags(data_dir=data_dir)]) == 0
    announced = re.findall(r"from step (\d+) to", capsys.readouterr().err)
    assert announced == ["0", "5", "5"]
    train(tiny_config(data_dir=data_dir, method="source"), tmp_path / "alone")
    for method, alone in {"source": tmp_path / "alone", "audd": tiny_run}.items():
        [forked] = tmp_path.glob(f"runs/*-{method}-*")
        first, second = (flattened(restore_model(run).params) for run in (forked, alone))
        np.testing.assert_array_equal(first, second)
        assert read_metrics(forked)[0]["au_loss"] == read_metrics(alone)[0]["au_loss"]
    assert not list(tmp_path.glob("starts/[!.]*"))


def test_only_runs_that_begin_alike_share_a_start():
    def name(**values):
        return start_name(tiny_config(**values))

    assert name() == name(method="source") == name(target="other", **{"audd.reversal": 0.7})
    others = [name(seed=1), name(source="other"), name(source_only_share=0.2), name(steps=12)]
    assert len({name(), *others}) == 5
    assert name(method="target") is name(select_by="target_validation") is None


def test_names_stay_text(tmp_path):
    text = '[[grid]]\nconfig = "small"\npair = "a_b -> c"\npretrained = "../<b>|100%"'
    study = load_study(study_file(tmp_path, text), {})
    assert "/" not in study.runs[0].name
    pretend_finished(study, tmp_path, ["AU01"], lambda config: 50)
    tables = summarise(study, tmp_path, [])
    assert r"\<b>\|100%" in markdown(tables)
    assert r"a\_b $\rightarrow$ c" in latex(tables)
    assert r"100\%" in latex(tables)
    for label in ("[a]", "*a", "\x1b[2J"):  # after \\, LaTeX reads [ and * as its options
        line = replace(tables[0].lines[0], label=label)
        text = latex([replace(tables[0], lines=[line])])
        assert not re.search(r"^[\[*]|\x1b", text, re.MULTILINE)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("", r"at least one \[\[grid"),
        ("seed = [0]\n[[grid]]\nconfig = 'small'", "seed belongs under"),
        ("[[grid]]\nconfig = 'small'\nseeds = [0]", "Did you mean seed"),
        ("[[grid]]\nconfig = 'small'\npair = 'a, b'", "SOURCE -> TARGET"),
        ("[[grid]]\nconfig = small", "line 2"),
        ("split = 'validation'\n[[grid]]\nconfig = 'small'", "split must be"),
        (
            f"[[grid]]\nconfig = 'small'\nseed = {[*range(999)]}\nsteps = {[*range(999)]}",
            "more than",
        ),
    ],
    ids=range(7),
)
def test_mistakes_name_the_file_and_the_cause(tmp_path, text, expected):
    with pytest.raises(UserError, match=f"mine.toml: .*{expected}"):
        load_study(study_file(tmp_path, text), {})


def test_marls_studies_name_their_rows_and_show_the_papers_means(tmp_path):
    ablation = load_study("marl_ablation", {"pretrained": "vgg.safetensors", "seed": "0"})
    assert len(distinct_runs(ablation)) == 21
    weights = {run.label: run.config.pretrained for run in ablation.runs}
    assert (weights["baseline"], weights["PT"]) == ("", "vgg.safetensors")
    study = load_study("marl_tables", {})
    pretend_finished(study, tmp_path, ["AU01"], lambda config: 10.0 * config.fold)
    tables = summarise(study, tmp_path, left_out=[])
    means = [[(line.label, line.f1["mean"]) for line in table.lines[:-1]] for table in tables]
    assert means == [[("marl", 20), ("marl (paper)", theirs)] for theirs in (63.4, 60.1)]


@pytest.mark.slow
def test_a_finished_run_leaves_no_compiled_program_behind(data_dir, tmp_path):
    grid = '[[grid]]\nconfig = "small"\nsource = "left"\nmethod = "source"'
    least = {"model.network": "plain", "model.stage_depths": 1, "model.image_size": 16, "steps": 1}
    flags = tiny_flags(data_dir=data_dir, **least)
    jax.clear_caches()
    gc.collect()
    before = len(jax.devices()[0].client.live_executables())
    assert main(["study", study_file(tmp_path, grid), "--out", str(tmp_path), *flags]) == 0
    gc.collect()
    assert len(jax.devices()[0].client.live_executables()) <= before

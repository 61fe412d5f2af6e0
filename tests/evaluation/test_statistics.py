"""The metrics against scikit-learn, the resampling against SciPy, and what `audd eval` shows."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn import metrics as reference

from audd_jax.cli.main import main
from audd_jax.evaluation import metrics, predictions, resampling
from audd_jax.evaluation.comparison import compare
from audd_jax.evaluation.evaluate import evaluate
from audd_jax.training.run import train
from data_pipelines.aus import UNKNOWN
from data_pipelines.errors import UserError
from tests.tiny import tiny_config


def people(count, seed, *, frames=60, aus=2, skill=0.0):
    """Counts of subjects who differ in their AU rates and in how well they are read."""
    rng = np.random.default_rng(seed)
    rate = rng.beta(3, 6, (count, aus))
    found = 1 / (1 + np.exp(-rng.normal(1 + skill, 1, (count, 1))))
    imagined = rng.beta(2, 12, (count, 1))
    chances = [rate * found, (1 - rate) * imagined, rate * (1 - found), (1 - rate) * (1 - imagined)]
    return rng.multinomial(frames, np.stack(chances, axis=-1))


def mean_f1(counts):
    hits, false_alarms, misses, _ = np.moveaxis(counts.sum(axis=-3), -1, 0)
    return np.mean(200 * hits / (2 * hits + false_alarms + misses), axis=-1)


@pytest.mark.parametrize("decimals", [1, 6], ids=["tied", "distinct"])
def test_metrics_equal_scikit_learns_on_the_known_labels(decimals):
    rng = np.random.default_rng(0)
    labels = rng.choice([UNKNOWN, 0, 1], (500, 3), p=[0.2, 0.55, 0.25])
    scores = (0.3 * (labels == 1) + 0.7 * rng.uniform(size=labels.shape)).round(decimals)
    counts = metrics.outcomes(labels, scores >= 0.5).sum(axis=0)
    for ours, theirs, given in [
        (metrics.f1_scores(labels, scores >= 0.5), reference.f1_score, scores >= 0.5),
        (metrics.precision(counts), reference.precision_score, scores >= 0.5),
        (metrics.recall(counts), reference.recall_score, scores >= 0.5),
        (metrics.ranking_scores(labels, scores)[0], reference.roc_auc_score, scores),
        (metrics.ranking_scores(labels, scores)[1], reference.average_precision_score, scores),
    ]:
        columns = zip(labels.T, given.T, (labels != UNKNOWN).T, strict=True)
        expected = [100 * theirs(truth[known], said[known]) for truth, said, known in columns]
        np.testing.assert_allclose(ours, expected)


def test_undefined_metrics_are_nan():
    labels = np.array([[UNKNOWN, 0, 1]] * 4)  # never coded, never present, always present
    scores = np.full(labels.shape, 0.1)
    counts = metrics.outcomes(labels, scores >= 0.5).sum(axis=0)
    nan = np.nan
    np.testing.assert_equal(metrics.f1_from_counts(counts), [nan, 0, 0])
    np.testing.assert_equal(metrics.f1_where_defined(counts), [nan, nan, 0])
    np.testing.assert_equal(metrics.precision(counts), [nan, 0, 0])
    np.testing.assert_equal(metrics.recall(counts), [nan, nan, 0])
    np.testing.assert_equal(metrics.ranking_scores(labels, scores)[0], [nan, nan, nan])
    np.testing.assert_equal(metrics.ranking_scores(labels, scores)[1], [nan, nan, 100])
    assert np.isnan(resampling.f1_interval(np.stack([counts] * 6))[:, 0]).all()


def scipy_interval(statistic, subjects):
    t = stats.t.ppf(0.975, subjects - 1) * np.sqrt(subjects / (subjects - 1))
    return stats.bootstrap(
        (np.arange(subjects),),
        lambda chosen, axis: statistic(chosen),
        method="percentile",
        confidence_level=1 - 2 * stats.norm.sf(t),
        n_resamples=40_000,
        random_state=1,
    ).confidence_interval


def test_interval_equals_scipys_bootstrap_over_subjects():
    counts = people(14, seed=0)
    expected = scipy_interval(lambda chosen: mean_f1(counts[chosen]), 14)
    np.testing.assert_allclose(resampling.f1_interval(counts)[:, -1], expected, atol=0.4)


def test_paired_interval_equals_scipys_and_cancels_what_subjects_share():
    first = people(14, seed=0)
    second = first + (np.arange(14) % 3)[:, None, None] * np.array([0, 1, 0, -1])
    ours = resampling.difference_interval(first, second)[:, -1]
    expected = scipy_interval(lambda chosen: mean_f1(first[chosen]) - mean_f1(second[chosen]), 14)
    np.testing.assert_allclose(ours, expected, atol=0.1)
    assert ours[0] > 0
    assert np.ptp(ours) < np.ptp(resampling.f1_interval(first)[:, -1]) / 4


@pytest.mark.parametrize(("subjects", "tolerance"), [(9, 1e-12), (16, 0.015)])
def test_p_value_equals_scipys_exact_permutation_test(subjects, tolerance):
    first, second = people(subjects, seed=1, skill=0.5), people(subjects, seed=2)
    both = np.concatenate([first, second])
    expected = stats.permutation_test(
        (np.arange(subjects), subjects + np.arange(subjects)),
        lambda one, other, axis: mean_f1(both[one]) - mean_f1(both[other]),
        permutation_type="samples",
        n_resamples=np.inf,
    ).pvalue
    assert 0.01 < expected < 0.9
    assert resampling.difference_p_value(first, second)[-1] == pytest.approx(
        expected, abs=tolerance
    )


def test_interval_covers_the_populations_f1_with_nine_subjects(monkeypatch):
    monkeypatch.setattr(resampling, "RESAMPLES", 1000)
    truth = mean_f1(people(100_000, seed=0))
    ends = np.array([resampling.f1_interval(people(9, seed))[:, -1] for seed in range(1, 1001)])
    assert 0.92 < np.mean((ends[:, 0] <= truth) & (truth <= ends[:, 1])) < 0.97


def test_more_frames_of_the_same_people_do_not_narrow_the_interval():
    counts = people(10, seed=0)
    np.testing.assert_allclose(resampling.f1_interval(50 * counts), resampling.f1_interval(counts))


def test_too_few_subjects_get_no_interval():
    assert np.isnan(resampling.f1_interval(people(4, seed=0))).all()


@pytest.fixture
def run(tiny_run, tmp_path):
    return shutil.copytree(tiny_run, tmp_path / "run", ignore=shutil.ignore_patterns("eval"))


@pytest.fixture(scope="module")
def rival(data_dir, tmp_path_factory):
    workdir = tmp_path_factory.mktemp("rival")
    train(tiny_config(data_dir=data_dir, method="source", seed=1, steps=2), workdir)
    return workdir


def test_eval_prints_and_stores_what_its_predictions_imply(run, capsys):
    assert main(["eval", "--workdir", str(run)]) == 0
    printed = capsys.readouterr().out
    text = (run / "eval" / "right-test.json").read_text()
    result, table = json.loads(text), pd.read_csv(run / "eval" / "right-test.csv")
    truth, scores = table["AU12_label"], table["AU12"]
    assert "NaN" not in text
    assert result["auc"]["AU12"] == pytest.approx(100 * reference.roc_auc_score(truth, scores))
    assert result["mean_f1_interval"][0] <= result["mean_f1"] <= result["mean_f1_interval"][1]
    for subject, rows in table.groupby("subject"):
        f1 = reference.f1_score(rows["AU12_label"], rows["AU12"] >= 0.5, zero_division=np.nan)
        expected = None if np.isnan(f1) else pytest.approx(100 * f1)
        assert result["per_subject"][subject]["f1"]["AU12"] == expected
        assert subject in printed
    rows = ["always present", "95% interval", "precision", "recall", "AUC", "average precision"]
    assert sorted(rows, key=printed.index) == rows


def test_against_gives_the_difference_of_the_two_evaluations(run, rival, capsys):
    assert main(["eval", "--workdir", str(run), "--against", str(rival)]) == 0
    (stored,) = (run / "comparisons").iterdir()
    result = json.loads(stored.read_text())
    difference = evaluate(run)["mean_f1"] - evaluate(rival)["mean_f1"]
    assert difference != 0
    assert result["mean_difference"] == pytest.approx(difference)
    assert f"{difference:+.1f}" in capsys.readouterr().out
    mirrored = compare(rival, run)
    assert mirrored["mean_difference_p"] == result["mean_difference_p"]
    low, high = mirrored["mean_difference_interval"]
    assert [-high, -low] == pytest.approx(result["mean_difference_interval"])


def test_stored_predictions_are_reused_only_while_current(run, rival, monkeypatch):
    evaluate(run), evaluate(rival)
    expected, scored, score = compare(run, rival), [], predictions.score_model
    monkeypatch.setattr(predictions, "score_model", lambda *a: scored.append(a) or score(*a))
    assert compare(run, rival) == expected
    assert not scored
    shutil.copytree(rival / "eval", run / "eval", dirs_exist_ok=True)
    assert compare(run, rival) == expected
    assert len(scored) == 1
    per_frame = rival / "eval" / "right-test.csv"
    pd.read_csv(per_frame).sort_values("AU12").to_csv(per_frame)  # as a spreadsheet would
    assert compare(run, rival) == expected
    assert len(scored) == 3


def edit(path, change):
    content = json.loads(path.read_text())
    change(content)
    path.write_text(json.dumps(content))


def test_runs_with_other_aus_are_not_paired(run, rival):
    edit(run / "config.json", lambda config: config.update(aus=[1, 2, 4, 6, 25]))
    with pytest.raises(UserError, match="only one of them detects AU12"):
        compare(run, rival)


def test_the_leak_guard_covers_the_other_run(run, rival):
    edit(run / "run.json", lambda record: record["data"]["unlabelled"]["subjects"].append("s35"))
    with pytest.raises(UserError, match=r"run: Subject s35 of right"):
        compare(rival, run)

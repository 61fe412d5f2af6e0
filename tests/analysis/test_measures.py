"""The report's measurements, on inputs whose answers are known."""

import jax
import numpy as np
import pytest

from audd_jax.analysis import dropped_tokens, samples
from audd_jax.analysis.domain_gap import discrepancy, probe_accuracy
from audd_jax.analysis.samples import worst_mistakes
from audd_jax.evaluation.predictions import Predictions
from audd_jax.models.drop_units import TokenDropUnit
from audd_jax.protocol import select
from audd_jax.thresholds import Thresholds
from audd_jax.training.trainer import Trainer
from audd_jax.workdir.trained_model import restore_model
from data_pipelines.storage.dataset import open_dataset
from tests.tiny import tiny_config

AUS = (1, 2, 4, 6, 12)


@pytest.fixture(scope="module")
def frames(data_dir):
    return select(open_dataset(data_dir, "left"), tiny_config(), "train")


def test_discrepancy_is_the_papers():
    source, target = np.array([[1.0, 2, -1, 0], [3, 2, -1, 0]]), np.array([[2.0, 8, 1, 0]])
    np.testing.assert_allclose(discrepancy(source, target), [0, 75, 200, 0])


def test_the_probe_finds_a_domain_but_cannot_score_by_knowing_people():
    rng = np.random.default_rng(0)
    subjects = np.repeat(np.arange(40), 10)
    source, target = (
        rng.normal(size=(40, 100))[subjects] + rng.normal(0, 0.1, (400, 100)) for _ in range(2)
    )
    assert 35 < probe_accuracy(source, target, subjects, subjects) < 65
    assert probe_accuracy(source, target + 1.5, subjects, subjects) > 95


def test_the_probe_gains_nothing_from_domains_of_unequal_size():
    subjects = np.arange(400) % 10
    assert probe_accuracy(np.ones((400, 4)), np.ones((20, 4)), subjects, subjects[:20]) == 50


def test_the_token_that_tells_the_domain_is_dropped_most():
    kernel = np.zeros((9, 2), np.float32)
    kernel[4, 0], kernel[7, 1] = 1, 5  # token 7 speaks for the target, whose tokens all stay
    discriminator = {"kernel": kernel, "bias": np.zeros(2, np.float32)}
    cells = np.ones((30, 9, 4), np.float32)
    rates = np.array(dropped_tokens.drop_rates(TokenDropUnit(0, 0.25), discriminator, cells)).mean(
        0
    )
    assert rates[4] == pytest.approx(100)
    assert rates.sum() == pytest.approx(200)
    assert np.delete(rates, 4).max() < 20


def test_the_discriminators_are_those_that_training_would_resume_with(tiny_run):
    model = restore_model(tiny_run)
    ours = dropped_tokens.restore_discriminators(tiny_run, model)
    groups = Trainer(model.record.config).restored_state(tiny_run).params
    np.testing.assert_equal(ours, jax.device_get([groups[f"token_{site}"] for site in range(3)]))


def test_the_worst_mistakes_are_the_surest_with_one_per_subject(frames):
    labels, subjects = frames.labels(AUS), frames.column("subject")
    scores = np.random.default_rng(0).uniform(size=labels.shape)
    for found in worst_mistakes(
        Predictions(frames, "train", AUS, scores, Thresholds((0.5,) * 5), ""), 3
    ):
        column, worst = AUS.index(found.au), {}
        for who, label, score in zip(subjects, labels[:, column], scores[:, column], strict=True):
            if label == found.missed and abs(label - score) > 0.5:
                worst[who] = max(worst.get(who, 0), abs(label - score))
        expected = sorted(worst, key=worst.get, reverse=True)[:3]
        assert list(found.frames.column("subject")) == expected
        np.testing.assert_allclose(
            abs(found.missed - found.probabilities), [worst[who] for who in expected]
        )


def test_faces_for_grad_cam_show_the_aus_and_are_of_different_people(frames):
    shown = samples.showing(frames, (6, 12), 5)
    assert (shown.labels((6, 12)) == 1).all()
    assert len(set(shown.column("subject"))) == 5


def test_half_of_the_embedded_faces_show_au6(frames, monkeypatch):
    monkeypatch.setattr(samples, "EMBEDDED_FACES", 20)
    sample, au = samples.balanced_sample(frames, AUS)
    assert (au, len(sample), sample.labels([6]).sum()) == (6, 20, 10)

"""Thresholds without labels and with a few, and the health check, on logits of known origin."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, logit
from sklearn.metrics import f1_score

from audd_jax.evaluation.health import health_of
from audd_jax.thresholds import best_threshold, fit_mixture


def domain(rate, shift=0.0, separation=8.0, frames=2000, seed=0):
    rng = np.random.default_rng(seed)
    labels = (rng.random((frames, 1)) < rate).astype(np.int8)
    logits = shift + separation * (labels - 0.5) + 1.5 * rng.standard_normal(labels.shape)
    return expit(logits).astype(np.float32), labels


def fitted(target, source_rate=0.4):
    return fit_mixture(*domain(source_rate, seed=1), target)


@pytest.mark.parametrize("rate", [0.05, 0.3, 0.8])
@pytest.mark.parametrize(("shift", "separation"), [(0, 8), (-3, 8), (3, 8), (-2, 6)])
def test_another_rate_and_another_light_are_told_apart(rate, shift, separation):
    target, labels = domain(rate, shift, separation)
    mixture = fitted(target)
    assert mixture.rate == pytest.approx(labels.mean(), abs=0.025)
    best = max(f1_score(labels, target >= cut) for cut in expit(np.linspace(-6, 6, 25)))
    assert f1_score(labels, target >= mixture.thresholds()) > best - 0.05


@pytest.mark.parametrize("shift", [-3, 0, 2])
def test_an_au_that_never_occurs_is_not_invented(shift):
    target, _ = domain(0, shift)
    assert (target >= fitted(target).thresholds()).mean() < 0.01


@pytest.mark.parametrize("rate", [0.1, 0.3])
@pytest.mark.parametrize("shift", [-3, -1])
def test_a_faint_response_is_not_taken_for_absence(rate, shift):
    target, labels = domain(rate)
    target = expit(0.35 * logit(target) + shift)
    assert f1_score(labels, target >= fitted(target).thresholds()) > 0.85


def test_an_au_that_always_occurs_is_not_denied():
    target, _ = domain(1)
    assert (target >= fitted(target).thresholds()).mean() > 0.99


@pytest.mark.parametrize("target", [[[0.0]], [[1.0]], [[0.0], [1.0]], [[0.02]] * 500])
def test_one_frame_or_a_still_face_gives_a_usable_threshold(target):
    (threshold,) = fitted(np.array(target, np.float32)).thresholds()
    assert 0.01 < threshold < 0.99


@pytest.mark.parametrize("source", [domain(0), domain(1), domain(0.4, separation=0.0)])
def test_what_the_source_did_not_teach_keeps_the_usual_threshold(source):
    mixture = fit_mixture(*source, domain(0.3, -3)[0])
    assert mixture.thresholds() == (0.5,)


def test_unknown_source_labels_count_nowhere():
    (source, labels), (target, _) = domain(0.4, seed=1), domain(0.1, -2)
    more = np.vstack([source, target]), np.vstack([labels, np.full_like(labels, -1)])
    assert fit_mixture(*more, target).thresholds() == fitted(target).thresholds()


def test_a_few_labels_find_the_boundary_and_unknown_ones_are_ignored():
    probabilities, labels = (part[:, 0] for part in domain(0.3, shift=-3, frames=200))
    threshold = best_threshold(labels, probabilities)
    assert logit(threshold) == pytest.approx(-3, abs=1)
    unknown = np.append(labels, [-1] * 500), np.append(probabilities, [0.9] * 500)
    assert best_threshold(*unknown) == threshold


def health(target, subjects, said=30.0):
    people = np.arange(2000) % 10
    source = pd.DataFrame(logit(domain(0.4, seed=1)[0]), people)
    return health_of(np.array([90.0]), source, pd.DataFrame(target, subjects), np.array([said]))


@pytest.mark.parametrize("subjects", [np.zeros(2000), np.arange(2000) // 2, np.arange(2000)])
def test_a_working_model_is_healthy_on_one_video_on_pairs_and_on_photos(subjects):
    found = health(logit(domain(0.4, shift=-2)[0]), subjects)
    assert found.warning is None
    assert found.score == pytest.approx(90, abs=6)


def test_answering_alike_or_by_the_person_is_caught():
    people, rng = np.arange(2000) % 10, np.random.default_rng(0)
    flat = 5 + 0.3 * rng.standard_normal((2000, 1))
    for target in (flat, flat + 4 * rng.standard_normal((10, 1))[people]):
        assert "collapsed" in health(target, people).warning
        assert health(target, people).score < 10


@pytest.mark.parametrize("said", [0.0, 100.0])
def test_one_answer_for_all_is_caught_though_the_logits_move(said):
    assert "collapsed" in health(logit(domain(0.4)[0]), np.zeros(2000), said).warning

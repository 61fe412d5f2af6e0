import jax
import numpy as np
import pytest

from audd_jax.models import drop_units


def rank(scores, seed=0):
    keys = jax.random.split(jax.random.key(seed), len(scores))
    return np.asarray(jax.jit(drop_units.rank_for_dropping)(np.float32(scores), keys=keys))


@pytest.mark.parametrize(("features", "count"), [(196, 64), (256, 84), (1024, 337), (2, 0)])
def test_exactly_a_third_is_dropped_and_the_rest_rescaled(features, count):
    assert drop_units.DropUnit(0.25, 0.33).count(features) == count
    ranking = rank(np.random.default_rng(0).normal(size=(8, features)))
    gains = np.asarray(drop_units.mask(ranking, count))
    assert ((gains == 0).sum(axis=1) == count).all()
    np.testing.assert_allclose(gains[gains != 0], features / (features - count), rtol=1e-6)


def test_drop_frequencies_are_those_of_weighted_sampling_without_replacement():
    scores, trials = np.array([-3.0, -2.0, -1.0, 0.5, 1.0, 5.0]), 20_000
    dropped = rank(np.tile(scores, (trials, 1)))[:, :2]
    share = (scores - scores.min()) / (scores - scores.min()).sum()
    second = [sum(q * p / (1 - q) for q in share) - p * p / (1 - p) for p in share]
    frequencies = np.bincount(dropped.ravel(), minlength=6) / trials
    np.testing.assert_allclose(frequencies, share + second, atol=0.012)
    assert frequencies[0] == 0


@pytest.mark.parametrize("constant", [0.0, 7.0])
def test_constant_scores_drop_uniformly(constant):
    first = rank(np.full((8000, 4), constant))[:, 0]
    np.testing.assert_allclose(np.bincount(first) / 8000, 0.25, atol=0.02)


def test_the_key_alone_decides_the_mask():
    scores = np.random.default_rng(0).normal(size=(4, 64))
    assert (rank(scores, 1) == rank(scores, 1)).all()
    assert (rank(scores, 1) != rank(scores, 2)).any()


def test_the_lowest_score_is_kept_when_scoring_and_ranking_are_compiled_together():
    rng = np.random.default_rng(0)
    params = {"kernel": np.float32(rng.normal(size=(9, 2))), "bias": np.zeros(2, np.float32)}

    @jax.jit(compiler_options={"xla_backend_optimization_level": 3})
    def scores_and_ranking(params, pooled, keys):
        _, ranking = (
            drop_units.DropUnit(0.25, 0.33).bind({"params": params}).discriminate(pooled, keys)
        )
        return params["kernel"].T.repeat(100, axis=0) * pooled, ranking

    keys = jax.random.split(jax.random.key(0), 200)
    scores, ranking = scores_and_ranking(params, np.float32(rng.normal(size=(200, 9))), keys)
    assert (ranking[:, -1] == scores.argmin(axis=1)).all()

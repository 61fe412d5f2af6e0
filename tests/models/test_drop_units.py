import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

from audd_jax.models import drop_units
from audd_jax.models.transformer import Tokens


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


def drop_rates_after_learning(unit, features, wrap, dropped):
    """Trains a unit's discriminator on fixed features, the second half of them the target's."""
    keys = jax.random.split(jax.random.key(0), len(features))
    params, adam = unit.init(keys[0], wrap(features), keys), optax.adam(0.05)

    def step(carry, _):
        grads = jax.grad(lambda params: unit.apply(params, wrap(features), keys)[1].loss)(carry[0])
        updates, moments = adam.update(grads, carry[1])
        return (optax.apply_updates(carry[0], updates), moments), None

    params, _ = jax.lax.scan(step, (params, adam.init(params)), length=60)[0]
    after, domain = jax.jit(unit.apply)(params, wrap(features), keys)
    return np.asarray(dropped(after))[len(features) // 2 :].mean(axis=0), domain.accuracy


def test_a_channel_that_only_the_target_has_is_found_and_dropped():
    maps = np.random.default_rng(0).random((400, 2, 2, 32), np.float32)
    maps[200:, ..., 5] += 1
    unit = drop_units.ChannelDropUnit(0.25, 0.33)
    rates, accuracy = drop_rates_after_learning(unit, maps, jnp.asarray, lambda x: x[:, 0, 0] == 0)
    assert accuracy > 0.95
    assert rates[5] > 0.9 > 0.6 > np.delete(rates, 5).max()  # chance is 0.31


@pytest.mark.parametrize("whole_tokens", [True, False])
def test_a_token_that_only_the_target_has_is_dropped_if_the_unit_reads_it_whole(whole_tokens):
    """The pattern has no mean, like all that passes a LayerNorm."""
    cells = np.random.default_rng(0).standard_normal((400, 16, 32), np.float32)
    cells[200:, 5] += 2 * np.resize([1, -1], 32)
    unit = drop_units.TokenDropUnit(0.25, 0.33, whole_tokens=whole_tokens)
    rates, accuracy = drop_rates_after_learning(unit, cells, Tokens, lambda x: x.cells[..., 0] == 0)
    assert (accuracy > 0.95, rates[5] > 0.62) == (whole_tokens, whole_tokens)
    assert np.delete(rates, 5).max() < 0.5

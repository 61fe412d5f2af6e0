"""What the student of `audd_plus` learns from its guesses."""

import jax
import numpy as np
from scipy.special import expit, log_expit

from audd_jax.methods.audd import Sites
from tests.methods.test_baselines import setting


def test_the_student_learns_sharpened_guesses():
    phase, params, batch = setting("audd_plus", size=32)
    guesses = np.float32(np.tile([[4, -4, 0], [0.5, 3, -0.5], [-2, 1, 6]], (2, 1)))
    batch, sites = batch.replace(guesses=guesses), Sites(1, 0)
    (logits, _), (_, metrics) = jax.jit(
        lambda: (phase.through_units(params, batch, sites, 12), phase.loss(params, batch, sites))
    )()
    target, labels = np.asarray(logits[6:]), expit(2 * guesses)
    losses = -labels * log_expit(target) - (1 - labels) * log_expit(-target)
    np.testing.assert_allclose(metrics["guess_loss"], losses.sum() / 6, rtol=1e-5)

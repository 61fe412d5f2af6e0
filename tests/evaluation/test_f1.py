import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from sklearn.metrics import f1_score

from audd_jax.evaluation.metrics import always_present_f1, f1_scores


@settings(derandomize=True, max_examples=40, deadline=None, database=None)
@given(arrays(np.int8, (9, 3), elements=st.integers(-1, 1)), arrays(bool, (9, 3)))
def test_f1_equals_scikit_learns_on_the_known_labels(labels, decisions):
    def expected(decisions):
        return [
            100 * f1_score(truth[truth >= 0], said[truth >= 0], zero_division=0)
            if (truth >= 0).any()
            else np.nan
            for truth, said in zip(labels.T, decisions.T, strict=True)
        ]

    np.testing.assert_allclose(f1_scores(labels, decisions), expected(decisions))
    np.testing.assert_allclose(always_present_f1(labels), expected(np.ones_like(decisions)))

"""Move an AU's threshold to suit one person's resting face.

The constants are in log-odds. They were chosen on the training and validation subjects of the
rig and of the London Set, and `benchmarks/resting_face.py` measures them on the test subjects.
"""

import numpy as np

_USUAL_MARGIN = 2.0  # a resting face this far under the threshold leaves it where it is
_LEAST_MARGIN = 1.0
_FURTHEST_DOWN = 1.5  # a rare AU rests far under its threshold in everyone
_RESTING_SHARE = 0.25  # a recording is taken to show the AU at rest for at least this long


def resting_level(logits: np.ndarray, *, is_neutral: bool) -> float:
    """Returns the AU's logit at rest, from a neutral stretch or else from a whole recording."""
    if not len(logits):
        return np.nan
    return float(np.quantile(logits, 0.5 if is_neutral else _RESTING_SHARE))


def own_threshold(threshold: float, resting: float) -> float:
    """Returns a logit halfway between the model's threshold and one set by the resting level."""
    if np.isnan(resting):
        return threshold
    halfway = (threshold + resting + _USUAL_MARGIN) / 2
    return max(halfway, resting + _LEAST_MARGIN, threshold - _FURTHEST_DOWN)

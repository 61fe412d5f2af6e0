"""`audd_plus`: learn the source so that a new camera changes little, then fit thresholds to it.

Every part is a config key, so the recipe is `source` with other defaults.
"""

from typing import Any

from ml_collections import ConfigDict

# For the keys that the config leaves unset.
_PREFERRED = {
    "model.levelled": True,
    "degrade": True,
    "loss.balance": 0.5,
    "estimate_thresholds": True,
}


def settings(config: ConfigDict) -> dict[str, Any]:
    chosen: dict[str, Any] = {
        key: value for key, value in _PREFERRED.items() if config[key] is None
    }
    if config.optimiser.name == "adamw" and (gain := config.audd_plus.muon_gain):
        rate = gain * config.optimiser.learning_rate
        chosen |= {"optimiser.name": "muon", "optimiser.learning_rate": f"{rate:.12g}"}
    return chosen

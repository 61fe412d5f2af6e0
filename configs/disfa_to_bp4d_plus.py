"""DISFA to BP4D+, from Table V of the AUDD paper.

python train.py --config=configs/disfa_to_bp4d_plus.py
"""

from ml_collections import ConfigDict

from audd_jax.settings.defaults import defaults


def get_config() -> ConfigDict:
    config = defaults()
    config.source = "disfa"
    config.target = "bp4d_plus"
    config.aus = (1, 2, 4, 6, 12)
    return config

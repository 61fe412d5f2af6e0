"""BP4D+ to DISFA, from Table V of the AUDD paper.

python train.py --config=configs/bp4d_plus_to_disfa.py
"""

from ml_collections import ConfigDict

from audd_jax.settings.defaults import defaults


def get_config() -> ConfigDict:
    config = defaults()
    config.source = "bp4d_plus"
    config.target = "disfa"
    config.aus = (1, 2, 4, 6, 12)
    return config

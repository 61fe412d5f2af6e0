"""MARL on DISFA: its Table II, one fold at a time.

python train.py --config=configs/marl_disfa.py --config.fold=1
"""

from ml_collections import ConfigDict

from audd_jax.settings.loading import shipped_config


def get_config() -> ConfigDict:
    config = shipped_config("marl_bp4d")
    config.source = "disfa"
    config.aus = (1, 2, 4, 6, 9, 12, 25, 26)
    return config

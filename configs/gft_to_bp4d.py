"""GFT to BP4D, from Table II of the AUDD paper.

python train.py --config=configs/gft_to_bp4d.py
"""

from ml_collections import ConfigDict

from audd_jax.settings.defaults import defaults


def get_config() -> ConfigDict:
    config = defaults()
    config.source = "gft"
    config.target = "bp4d"
    config.aus = (1, 2, 4, 6, 10, 12, 14, 15, 23, 24)
    return config

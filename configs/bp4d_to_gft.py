"""BP4D to GFT, from Table II of the AUDD paper.

python train.py --config=configs/bp4d_to_gft.py
"""

from ml_collections import ConfigDict

from audd_jax.settings.defaults import defaults


def get_config() -> ConfigDict:
    config = defaults()
    config.source = "bp4d"
    config.target = "gft"
    config.aus = (1, 2, 4, 6, 10, 12, 14, 15, 23, 24)
    return config

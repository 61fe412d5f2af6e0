"""The paper's model and settings, for any two prepared datasets.

python train.py --config=configs/base.py --config.source=NAME --config.target=NAME
"""

from ml_collections import ConfigDict

from audd_jax.settings.defaults import defaults


def get_config() -> ConfigDict:
    return defaults()

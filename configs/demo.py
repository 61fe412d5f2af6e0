"""AUDD between two domains of drawn faces, which are made on first use.

python train.py --config=configs/demo.py --workdir=runs/demo
"""

from ml_collections import ConfigDict

from audd_jax.settings.loading import shipped_config


def get_config() -> ConfigDict:
    config = shipped_config("small")
    config.source = "drawn_studio"
    config.target = "drawn_webcam"
    config.steps = 400
    config.checkpoint_every = 100
    return config

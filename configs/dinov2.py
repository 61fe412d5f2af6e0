"""DINOv2-small on 98 px faces.

python train.py --config=configs/dinov2.py --config.source=NAME --config.target=NAME
"""

from dataclasses import asdict

from ml_collections import ConfigDict

from audd_jax.models.backbones.dinov2 import dinov2
from audd_jax.settings.loading import shipped_config


def get_config() -> ConfigDict:
    config = shipped_config("small")
    config.model.update(asdict(dinov2(image_size=98)))
    config.model.levelled = True
    config.pretrained = "facebook/dinov2-small"
    config.optimiser.learning_rate = 1e-5  # at 5e-5 one seed in three learnt nothing
    config.optimiser.name = "adamw"  # Muon would nearly double a step
    return config

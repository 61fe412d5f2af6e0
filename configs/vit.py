"""ViT-Base on 96 px faces.

python train.py --config=configs/vit.py --config.source=NAME --config.target=NAME
"""

from dataclasses import asdict

from ml_collections import ConfigDict

from audd_jax.models.backbones.vit import VIT_BASE
from audd_jax.settings.loading import shipped_config


def get_config() -> ConfigDict:
    config = shipped_config("small")
    config.model.update(asdict(VIT_BASE))
    config.model.image_size = 96
    config.model.levelled = True
    config.pretrained = "google/vit-base-patch16-224"
    config.optimiser.learning_rate = 1e-5
    config.optimiser.name = "adamw"  # on a CPU Muon would be most of a step
    return config

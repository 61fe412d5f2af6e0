"""`small` with the first three stages of ResNet-50 as its trunk.

python train.py --config=configs/resnet50.py --config.source=NAME --config.target=NAME
"""

from dataclasses import asdict

from ml_collections import ConfigDict

from audd_jax.models.backbones.resnet50 import RESNET50
from audd_jax.settings.loading import shipped_config


def get_config() -> ConfigDict:
    config = shipped_config("small")
    config.model.update(asdict(RESNET50))
    config.model.levelled = True
    config.pretrained = "resnet50.a1_in1k"
    return config

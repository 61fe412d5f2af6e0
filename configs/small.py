"""The laptop model: ResNet-18 stages and a narrow transformer on 64 px faces.

python train.py --config=configs/small.py --config.source=NAME --config.target=NAME
"""

from dataclasses import asdict

from ml_collections import ConfigDict

from audd_jax.models.architecture import SMALL
from audd_jax.settings.defaults import defaults


def get_config() -> ConfigDict:
    config = defaults()
    config.model.update(asdict(SMALL))
    config.pretrained = "resnet18.a1_in1k"
    config.steps = 1000
    config.batch_size = 16
    config.source_only_share = 0.5
    config.checkpoint_every = 250
    config.validation_frames = 1024
    config.model.levelled = True
    config.degrade = True
    config.loss.balance = 0.5
    config.audd.reversal = 0.03
    config.audd.whole_tokens = True
    config.audd.discriminator_rate = 10.0
    config.optimiser.name = "muon"
    config.optimiser.learning_rate = 3e-3
    config.optimiser.weight_decay = 0.05
    config.optimiser.clip_norm = 1.0
    config.optimiser.schedule = "cosine"
    config.optimiser.ramp_share = 0.05
    return config

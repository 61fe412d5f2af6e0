"""MARL on BP4D: its Table I, one fold at a time.

python train.py --config=configs/marl_bp4d.py --config.fold=1
"""

from dataclasses import asdict

from ml_collections import ConfigDict

from audd_jax.methods.marl.vgg import VGG19
from audd_jax.settings.defaults import defaults


def get_config() -> ConfigDict:
    config = defaults()
    config.source = "bp4d"
    config.aus = (1, 2, 4, 6, 7, 10, 12, 14, 15, 17, 23, 24)
    config.method = "marl"
    config.model.update(asdict(VGG19))
    config.pretrained = "vgg19.tv_in1k"
    config.epochs = 30
    config.batch_size = 16
    config.loss.weighted = True
    config.loss.dice = 1.5
    config.optimiser.name = "adamw"
    config.optimiser.weight_decay = 0.0
    # The paper's 0.006, in both stages, did not train the small trunk: see docs/marl.md.
    config.marl.outer_rate = 1e-4
    config.optimiser.learning_rate = 1e-4
    # The paper's staircase, from a rate this low, would leave two thirds of the stage idle.
    config.optimiser.schedule = "cosine"
    return config

"""MARL for a laptop: the small trunk on 64 px faces.

python train.py --config=configs/marl_small.py --config.source=NAME
"""

from ml_collections import ConfigDict

from audd_jax.settings.loading import shipped_config


def get_config() -> ConfigDict:
    config = shipped_config("marl_bp4d")
    config.source = ""
    config.aus = ()
    config.model.trunk = "resnet18"
    config.model.stage_depths = (2, 2)  # a third would leave a 4x4 map, too coarse for regions
    config.model.image_size = 64
    config.pretrained = "resnet18.a1_in1k"
    config.epochs = 3
    config.checkpoint_every = 100
    config.validation_frames = 1024
    config.marl.first_steps = 120
    config.marl.test_every = 40
    config.marl.test_batches = 6
    config.marl.outer_rate = 5e-4
    config.optimiser.learning_rate = 5e-4
    return config

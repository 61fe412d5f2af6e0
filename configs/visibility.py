"""The recipe of the shipped check for covered and turned faces. docs/builtin.md rebuilds it."""

from ml_collections import ConfigDict

from audd_jax.settings.loading import shipped_config


def get_config() -> ConfigDict:
    config = shipped_config("builtin")
    config.update(source="covers", aus=(70, 71, 72, 73), steps=1400)
    config.model.update(width=64, heads=2, image_size=48)
    config.loss.update(balance=0.0, natural_rates=False)
    config.optimiser.learning_rate = 2e-3
    return config

"""One very small model for all tests that train, so that they share compiled programs."""

from audd_jax.settings.loading import load_config, override

TINY = {
    "model.trunk": "resnet18",
    "model.stem_width": 8,
    "model.stage_depths": "1,1,1",
    "model.width": 16,
    "model.heads": 2,
    "model.block_depth": 1,
    "model.image_size": 48,
    "pretrained": "",
    "batch_size": 8,
    "steps": 10,
    "log_every": 2,
    "checkpoint_every": 4,
}


def tiny_config(**overrides):
    """`small`, shrunk, from `left` to `right` of the `data_dir` fixture unless overridden."""
    return override(load_config("small"), TINY | {"source": "left", "target": "right"} | overrides)


def tiny_flags(**overrides):
    return [f"--config.{key}={value}" for key, value in (TINY | overrides).items()]

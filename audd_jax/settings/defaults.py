"""Every shared config key, at its paper's value. docs/config.md describes each."""

from dataclasses import asdict
from typing import Any

from ml_collections import ConfigDict
from ml_collections.config_dict import placeholder

from audd_jax.models.architecture import BASE
from audd_jax.tables import METHODS


class Config(ConfigDict):
    """Remembers the keys that were assigned. Stored values leave those alone."""

    def __init__(self, *values: Any, **options: Any) -> None:
        super().__init__(*values, **options)
        object.__setattr__(self, "_assigned", set())

    def __setitem__(self, key: str, value: Any) -> None:
        if key in self and isinstance(self[key], Config):
            self[key].update(value)
        elif value is not None or key not in self or key == "steps":  # None leaves a key alone
            super().__setitem__(key, value)
            vars(self).get("_assigned", set()).add(key)

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        object.__setattr__(self, "_assigned", set(state["_assigned"]))

    def update(self, values: Any = (), **more: Any) -> None:
        """An architecture is given whole, so of one only what differs counts as assigned."""
        changes, whole = dict(values, **more), "trunk" in self
        super().update(
            {key: new for key, new in changes.items() if not whole or self.get(key) != new}
        )


def defaults() -> ConfigDict:
    config = Config(
        {
            "data_dir": "data",
            "source": "",
            "target": "",
            "aus": (),
            "fold": 1,
            "method": "audd",
            "definitions": "",  # stands for a config file that adds to `audd_jax.tables`
            "seed": 0,
            "epochs": 50,
            "steps": placeholder(int),
            "batch_size": 36,
            "source_only_share": 0.02,  # one epoch of the 50
            "select_by": "last",
            "degrade": False,
            "vary_camera": False,
            "estimate_thresholds": False,
            "pretrained": "vit_base_r50_s16_224.orig_in21k",
            "init_from": "",  # a workdir, an export or a hub name; takes the place of `pretrained`
            "keep_aus": True,  # those of `init_from` that the run has no labels for
            "precision": "auto",
            "micro_batches": 0,  # as few as fit the device
            "log_every": 50,
            "checkpoint_every": 1000,
            "validation_frames": 4096,
        }
    )
    sections: dict[str, dict[str, Any]] = {
        "model": asdict(BASE),
        "loss": {"weighted": False, "dice": 0.0, "balance": 0.0, "natural_rates": False},
        "optimiser": {
            "name": "sgd",
            "learning_rate": 0.001,
            "weight_decay": 5e-4,
            "clip_norm": 0.0,
            "schedule": "step",
            "ramp_share": 0.0,
        },
    }
    for method in (METHODS[name] for name in METHODS if METHODS[name].defaults):
        sections.setdefault(method.section, {}).update(method.defaults)
    for name, values in sections.items():
        ConfigDict.__setitem__(config, name, Config(values))
    return config.lock()


def assigned(config: ConfigDict) -> set[str]:
    """Returns the dotted keys that the user chose, in a flag or in a config file of their own."""
    own = vars(config).get("_assigned", config.keys())
    sections = {name: part for name, part in config.items() if isinstance(part, ConfigDict)}
    inner = {f"{name}.{key}" for name, part in sections.items() for key in assigned(part)}
    return set(own) - sections.keys() | inner

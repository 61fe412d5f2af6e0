"""A config as a workdir or an export stored it, with the meaning that it had then."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ml_collections import ConfigDict

from audd_jax.settings.defaults import defaults
from audd_jax.settings.loading import definitions_file, flatten, from_flat, load_config
from audd_jax.tables import BACKBONES, METHODS, NETWORKS
from data_pipelines.errors import UserError

# Every shared key added since the first release, with the value in force before it existed.
ADDED: dict[str, Any] = {
    "degrade": False,
    "estimate_thresholds": False,
    "model.network": "hybrid",
    "model.levelled": False,
    "loss.weighted": False,
    "loss.dice": 0.0,
    "loss.balance": 0.0,
    "loss.natural_rates": False,
    "model.span": 224,
    "vary_camera": False,
    "audd.whole_tokens": False,
    "audd.discriminator_rate": 1.0,
    "keep_aus": False,
    "definitions": "",
}
# Format 1 left these unset, so a study named a run for any value that its grid gave them.
ONCE_UNSET = {"degrade", "estimate_thresholds", "model.levelled", "loss.balance"}
# Format 1 had this key, and there `audd_plus` was `source` with values that the run stored.
_MUON_GAIN = "audd_plus.muon_gain"


def stored_config(stored: Mapping[str, Any], *, skip_unknown: bool = False) -> ConfigDict:
    values = ADDED | {key: value for key, value in stored.items() if value is not None}
    if values.pop(_MUON_GAIN, None) is not None and values["method"] == "audd_plus":
        values["method"] = "source"
    for path in definitions_file(values["definitions"]):
        load_config(path)
    for key, table in (("model.trunk", BACKBONES), ("model.network", NETWORKS)):
        if values[key] not in table:
            raise UserError(
                f"This model's {key}, {values[key]}, is not built in. Set AUDD_DEFINITIONS to the "
                "config file that defines it, or upgrade audd-jax."
            )
    if skip_unknown or values["method"] not in METHODS:  # using a model needs no method
        values = {key: values[key] for key in values.keys() & flatten(defaults()).keys()}
    return from_flat(values)


def chosen_in_format_1(stored: Mapping[str, Any]) -> dict[str, Any]:
    """Returns the method, and each value that no shipped config of the time could have given."""
    usual = json.loads(Path(__file__).with_name("format_1_defaults.json").read_bytes())
    return {
        key: value
        for key, value in stored.items()
        if key == "method" or (key != _MUON_GAIN and value not in usual.get(key, []))
    }

"""Configs from files, shipped names and `--config.KEY=VALUE` overrides."""

import difflib
import hashlib
import os
import re
import runpy
from collections.abc import Collection, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import platformdirs
from flax.traverse_util import flatten_dict
from ml_collections import ConfigDict

from audd_jax.models.architecture import Architecture
from audd_jax.models.detector import Detector
from audd_jax.ops.numerics import choose_numerics
from audd_jax.settings.defaults import assigned, defaults
from audd_jax.tables import BACKBONES, CONFIGS, METHODS, NETWORKS
from data_pipelines.atomic import CannotWrite, write_text
from data_pipelines.errors import UserError

_PACKAGE = Path(__file__).parents[1]
# Inside the package in a wheel, beside it in a checkout.
SHIPPED = _PACKAGE / "configs" if (_PACKAGE / "configs").is_dir() else _PACKAGE.parent / "configs"
_FILLED_IN = {"definitions"}  # by the program
# Keys that change a result by rounding at most.
_HOW_IT_RUNS = _FILLED_IN | {"data_dir", "micro_batches", "log_every", "validation_frames"}


def shipped_config(name: str) -> ConfigDict:
    """Returns one of the project's own configs, for a config file to change."""
    return load_config(SHIPPED / f"{name}.py")


def find_file(name_or_path: str | Path, kind: str, shipped: Path, suffix: str) -> Path:
    """Returns the user's own file, or the shipped one of that name."""
    for path in (Path(name_or_path), shipped / f"{name_or_path}{suffix}"):
        if path.is_file():
            return path
    names = ", ".join(sorted(file.stem for file in shipped.glob(f"*{suffix}")))
    raise UserError(f"No {kind} {name_or_path}: give a {suffix} file, or one of {names}.")


def load_config(name_or_path: str | Path) -> ConfigDict:
    path = find_file(name_or_path, "config", SHIPPED, ".py")
    try:
        config = runpy.run_path(str(path))["get_config"]()
        if not isinstance(config, ConfigDict):
            raise TypeError("it must return the config")
        is_shipped = path.stem in CONFIGS and path.resolve().parent == SHIPPED.resolve()
        chosen = set() if is_shipped else assigned(config) - _FILLED_IN
        values = {key: value for key, value in flatten(config).items() if key in chosen}
        config = override(from_flat(flatten(config)), values)  # so that "AU01" reads as in a flag
    except Exception as error:
        cause = " ".join(str(error).split())
        raise UserError(f"{path}: get_config() failed: {type(error).__name__}: {cause}") from error
    tables = METHODS, BACKBONES, NETWORKS
    if all(table.is_shipped(name) for table in tables for name in table):
        return config
    token = hashlib.sha256(bytes(path.resolve())).hexdigest()[:16]
    with suppress(CannotWrite):  # in a read-only home, AUDD_DEFINITIONS names the file instead
        write_text(_definitions_note(token), str(path.resolve()))
    return with_values(config, {"definitions": token})


def definitions_file(token: str) -> list[Path]:
    """Returns the config file with a model's own definitions, if this user has run it before.

    A stored model holds a token and no path, so one from elsewhere cannot have any code run.
    """
    if not re.fullmatch(r"[0-9a-f]{16}", token):
        return []
    note = _definitions_note(token)
    path = os.environ.get("AUDD_DEFINITIONS") or (note.is_file() and note.read_text("utf-8"))
    return [Path(path)] if path and Path(path).is_file() else []


def _definitions_note(token: str) -> Path:
    return platformdirs.user_state_path("audd-jax") / "definitions" / token


def flatten(config: ConfigDict) -> dict[str, Any]:
    return flatten_dict(config.to_dict(), sep=".")


def from_flat(values: Mapping[str, Any], chosen: Collection[str] = ()) -> ConfigDict:
    """Returns the defaults with these values, of which only the `chosen` count as assigned."""
    config = defaults()
    for key, value in values.items():
        parent, _, leaf = key.rpartition(".")
        section = config[parent] if parent else config
        assign = type(section).__setitem__ if key in chosen else ConfigDict.__setitem__
        assign(section, leaf, tuple(value) if isinstance(value, list) else value)
    return config


def with_values(config: ConfigDict, values: Mapping[str, Any]) -> ConfigDict:
    """Returns a copy with values that the program chose, and not the user."""
    return from_flat(flatten(config) | dict(values), assigned(config))


def override(config: ConfigDict, values: Mapping[str, Any]) -> ConfigDict:
    """Returns a copy with the user's values for these dotted keys, read as each key's type."""
    usual, parsed = flatten(defaults()) | {"steps": 1}, {}
    for key, value in values.items():
        if key not in usual or key in _FILLED_IN:
            close = difflib.get_close_matches(key, usual.keys() - _FILLED_IN, n=1)
            hint = f"Did you mean {close[0]}?" if close else "docs/config.md lists them."
            raise UserError(f"There is no config key {key}. {hint}")
        kind = float if usual[key] is None else type(usual[key])
        parsed[key] = None if value is None else _parse(key, str(value), kind)
    chosen = assigned(config) | parsed.keys()
    if "epochs" in parsed and "steps" not in parsed:  # or steps from before would hide them
        parsed["steps"], chosen = None, chosen - {"steps"}
    return from_flat(flatten(config) | parsed, chosen)


def relevant(config: ConfigDict) -> dict[str, Any]:
    """Returns the keys that can change this run's result, with their values."""
    values = flatten(config)
    unread = _HOW_IT_RUNS | {"pretrained" if config.init_from else "keep_aus"}
    unread |= {"epochs"} if config.steps else set()
    unread |= {"checkpoint_every"} if config.select_by == "last" else set()
    if values["method"] in METHODS:
        method, sections = METHODS[values["method"]], {METHODS[name].section for name in METHODS}
        own = {f"{method.section}.{key}" for key in method.defaults}
        unread |= {key for key in values if key.rpartition(".")[0] in sections - {""}} - own
        unread |= {*method.unread(config), *([] if method.adapts else ["source_only_share"])}
    return {key: value for key, value in values.items() if key not in unread}


def _parse(key: str, text: str, kind: type) -> Any:
    try:
        if kind is tuple:
            items = re.findall(r"[^\s,()\[\]'\"]+", text)
            return tuple(int(item.upper().removeprefix("AU")) for item in items)
        if kind is bool:
            return {"true": True, "false": False}[text.lower()]
        return kind(text)
    except (KeyError, ValueError) as error:
        wanted = {int: "a whole number", float: "a number", bool: "true or false"}
        raise UserError(
            f"--config.{key}={text}: expected {wanted.get(kind, 'numbers such as 1,2,4')}."
        ) from error


def build_detector(config: ConfigDict) -> Detector:
    return Detector(Architecture(**config.model), config.aus, choose_numerics(config.precision))


def run_name(config_name: str, config: ConfigDict) -> str:
    """Returns what a workdir is called unless the user names it."""
    parts = [config_name, config.source, config.target, config.method]
    return "-".join([*filter(None, parts), f"fold{config.fold}", f"seed{config.seed}"])

"""Configs from files, shipped names and `--config.KEY=VALUE` overrides."""

import difflib
import re
import runpy
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from flax.traverse_util import flatten_dict
from ml_collections import ConfigDict

from audd_jax.settings.defaults import defaults
from data_pipelines.errors import UserError

_PACKAGE = Path(__file__).parents[1]
# Inside the package in a wheel, beside it in a checkout.
SHIPPED = _PACKAGE / "configs" if (_PACKAGE / "configs").is_dir() else _PACKAGE.parent / "configs"


def shipped_config(name: str) -> ConfigDict:
    """One of the project's own configs, for a config file to change."""
    return load_config(SHIPPED / f"{name}.py")


def find_file(name_or_path: str | Path, kind: str, shipped: Path, suffix: str) -> Path:
    """The user's own file, or the shipped one of that name."""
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
        return override(config, {"aus": config.aus})  # so that "AU01" reads as it does in a flag
    except Exception as error:
        cause = " ".join(str(error).split())
        raise UserError(f"{path}: get_config() failed: {type(error).__name__}: {cause}") from error


def flatten(config: ConfigDict) -> dict[str, Any]:
    return flatten_dict(config.to_dict(), sep=".")


def from_flat(values: Mapping[str, Any]) -> ConfigDict:
    """A stored config. Keys added since it was stored take their defaults."""
    config = defaults()
    config.update_from_flattened_dict(
        {key: tuple(value) if isinstance(value, list) else value for key, value in values.items()}
    )
    return config


def override(config: ConfigDict, values: Mapping[str, Any]) -> ConfigDict:
    """A copy with these dotted keys changed. Text is read as the key's type."""
    changed = from_flat(flatten(config))
    known = flatten(changed)
    for key, value in values.items():
        if key not in known:
            close = difflib.get_close_matches(key, known, n=1)
            hint = f"Did you mean {close[0]}?" if close else "docs/config.md lists them."
            raise UserError(f"There is no config key {key}. {hint}")
        parent, _, leaf = key.rpartition(".")
        section = changed[parent] if parent else changed
        section[leaf] = _parse(key, str(value), section.get_type(leaf))
    return changed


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


def run_name(config_name: str, config: ConfigDict) -> str:
    """What a workdir is called unless the user names it."""
    parts = [config_name, config.source, config.target, config.method]
    return "-".join([*filter(None, parts), f"fold{config.fold}", f"seed{config.seed}"])

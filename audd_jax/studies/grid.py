"""A study file, expanded into runs."""

import itertools
import math
import tomllib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any
from urllib.parse import quote

from flax.traverse_util import flatten_dict
from ml_collections import ConfigDict

from audd_jax.settings.defaults import assigned
from audd_jax.settings.loading import (
    find_file,
    flatten,
    load_config,
    override,
    relevant,
    run_name,
)
from audd_jax.settings.stored import ONCE_UNSET
from data_pipelines.errors import UserError

SHIPPED = Path(__file__).parent / "shipped"
MAX_RUNS = 10_000
_AXES = {"config", "source", "target", "method", "fold", "seed"}  # any other key is a setting


@dataclass(frozen=True)
class Run:
    name: str  # of its workdir; equal runs of different studies share it
    config: ConfigDict
    origin: str  # the name of its config file
    settings: dict[str, Any]  # what its grid sets besides the axes
    earlier_name: str  # of its workdir in format 1, which named keys that are never read too
    label: str = ""  # for its row, if the grid gives a `name`


@dataclass(frozen=True)
class Study:
    name: str
    split: str | None
    runs: list[Run]


def load_study(name_or_path: str, overrides: Mapping[str, str]) -> Study:
    """An override applies to every run, in place of any values that the study gives that key."""
    path = find_file(name_or_path, "study", SHIPPED, ".toml")
    try:
        document = tomllib.loads(path.read_text("utf-8-sig"))
        runs = list(_expand(document, overrides, path.parent))
        _refuse_namesakes(runs)
    except (ValueError, UserError) as error:
        raise UserError(f"{path}: {error}") from error
    return Study(path.stem, document.get("split"), runs)


def _refuse_namesakes(runs: list[Run]) -> None:
    first: dict[str, Run] = {}
    places: dict[tuple[Any, ...], str] = {}
    for run in runs:
        place = run.label, *(run.config[key] for key in ("source", "target", "fold", "seed"))
        if run.label and places.setdefault(place, run.name) != run.name:
            raise UserError(f"the name {run.label} is given to runs with different settings.")
        if relevant(first.setdefault(run.name, run).config) != relevant(run.config):
            raise UserError(f"two different configs are both named {run.origin}; rename one.")


def _expand(document: dict[str, Any], overrides: Mapping[str, str], folder: Path) -> Iterator[Run]:
    grids = document.get("grid")
    if unknown := document.keys() - {"grid", "split"}:
        raise UserError(f"{min(unknown)} belongs under a [[grid]] heading.")
    if document.get("split", "test") not in ("val", "test"):
        raise UserError('split must be "val" or "test".')
    if not (grids and isinstance(grids, list) and all(isinstance(grid, dict) for grid in grids)):
        raise UserError("it needs at least one [[grid]] heading; see docs/studies.md.")
    axes = [_axes(grid, overrides) for grid in grids]
    if sum(math.prod(map(len, grid.values())) for grid in axes) > MAX_RUNS:
        raise UserError(f"it has more than {MAX_RUNS:,} runs; split it.")

    @cache
    def base(name: str) -> ConfigDict:
        beside = folder / name
        return override(load_config(beside if beside.is_file() else name), overrides)

    for grid in axes:
        for values in itertools.product(*grid.values()):
            point = dict(zip(grid, values, strict=True))
            if "pair" in point:
                point |= _source_and_target(point.pop("pair"))
            origin, label = str(point.pop("config")), str(point.pop("name", ""))
            point = {key: point[key] for key in point if not _overridden(key, label, overrides)}
            yield _run(Path(origin).stem, base(origin), point, label, overrides)


def _axes(grid: dict[str, Any], overrides: Mapping[str, str]) -> dict[str, list[Any]]:
    flat = flatten_dict(grid, sep=".")
    if "config" not in flat:
        raise UserError('each [[grid]] needs a config, such as config = "small".')
    axes = {key: value if isinstance(value, list) else [value] for key, value in flat.items()}
    if isinstance(flat.get("aus"), list) and all(isinstance(au, int) for au in flat["aus"]):
        axes["aus"] = [flat["aus"]]  # one set of AUs, not one run for each
    if empty := [key for key, values in axes.items() if not values]:
        raise UserError(f"{empty[0]} lists no values.")
    return {
        key: values
        for key, values in axes.items()
        if not _overridden(key, flat.get("name"), overrides)
    }


def _overridden(key: str, name: object, overrides: Mapping[str, str]) -> bool:
    """A named row keeps its own settings: they are what the name means."""
    return key in overrides and (key in _AXES or not name)


def _source_and_target(pair: object) -> dict[str, str]:
    source, arrow, target = str(pair).partition("->")
    if not arrow:
        raise UserError(f'pair {pair} should read "SOURCE -> TARGET".')
    return {"source": source.strip(), "target": target.strip()}


def _run(
    origin: str, base: ConfigDict, point: dict[str, Any], label: str, overrides: Mapping[str, str]
) -> Run:
    # The grid's epochs replace its config's steps, but not those of the command.
    config = override(base, ({"steps": overrides["steps"]} if "steps" in overrides else {}) | point)
    values, usual = flatten(config), flatten(base)
    given = {key: values[key] for key in point if key not in _AXES}

    def name(keys: set[str]) -> str:
        words = (f"{key}={given[key]}".replace(" ", "") for key in sorted(keys))
        return "-".join([run_name(origin, config), *(quote(word, safe="=,") for word in words)])

    changed = {key for key in given if given[key] != usual[key]}
    # Even at its usual value, a key changes a run if it displaces the steps.
    displaced = {"epochs"} if base.steps and not config.steps else set()
    read = {*relevant(config), "data_dir"}
    settings = {key: value for key, value in given.items() if key in read}
    earlier = name(
        changed | (displaced & given.keys()) | (given.keys() & ONCE_UNSET - assigned(base))
    )
    return Run(
        name((changed | displaced) & settings.keys()), config, origin, settings, earlier, label
    )

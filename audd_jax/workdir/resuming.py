"""Whether a command goes on with the run in a workdir, and with which values and code."""

import hashlib
import json
import subprocess
import sys
from contextlib import suppress
from dataclasses import replace
from importlib import metadata
from pathlib import Path
from typing import Any

from ml_collections import ConfigDict

from audd_jax.settings.loading import definitions_file, flatten, relevant
from audd_jax.workdir.record import Record
from data_pipelines.errors import UserError

_PACKAGE = Path(__file__).parents[1]
_WHAT_TRAINS = ("methods", "models", "ops", "training")
# A difference in one of these is another run, never a default that a release has changed.
_IDENTITY = {"source", "target", "fold", "seed", "model.trunk", "model.network"}


def stored_values(config: ConfigDict, chosen: dict[str, Any], stored: Record) -> dict[str, Any]:
    """Returns the stored values of the keys that the user never chose, since defaults change."""
    before, fixed = flatten(stored.config), {*chosen, *stored.chosen, *_IDENTITY} - {"method"}
    if chosen["method"] != stored.chosen["method"]:
        return {}
    # Format 1 recorded no code, and let a config's steps hide the user's epochs.
    newly = stored.code and ("epochs" in chosen) != ("epochs" in stored.chosen)
    if newly or ("epochs" in fixed and config.epochs != before["epochs"]):
        fixed |= {"steps"}
    return {key: before[key] for key in {*relevant(stored.config), "epochs"} - fixed}


def check_resumable(
    workdir: Path, stored: Record, record: Record, asked: ConfigDict | None = None
) -> Record:
    """Returns `record` with the run's history, and notes how it differs from what was `asked`."""
    differences = (
        _differences(stored.config, record.config)
        or [
            f"the {aspect} of the {role} data ({used['dataset']}) changed"
            for role, used in record.data.items()
            for aspect in used
            if used[aspect] != stored.data[role][aspect]
        ][:1]
    )
    if differences:
        raise UserError(
            f"Cannot resume {workdir}: {'; '.join(differences)}. "
            "Undo that, or choose another --workdir."
        )
    code, earlier = record.code[-1], stored.code or [dict.fromkeys(record.code[-1])]
    changed = any(earlier[-1][key] != code[key] for key in ("version", "digest"))
    if asked is not None and (kept := _differences(stored.config, asked)):
        print(f"Note: {workdir} keeps its own settings, where {'; '.join(kept)}.", file=sys.stderr)
    if asked is not None and changed:
        versions = f"{_named(earlier[-1])}, and this is {_named(code)}"
        print(f"Note: {workdir} was trained by other code: {versions}.", file=sys.stderr)
    return replace(record, chosen=stored.chosen | record.chosen, code=earlier + [code] * changed)


def current_code(config: ConfigDict) -> dict[str, Any]:
    """Returns the version, the commit if known, and a digest that shows uncommitted changes."""
    files = sorted(path for folder in _WHAT_TRAINS for path in (_PACKAGE / folder).rglob("*.py"))
    sources = b"".join(
        path.read_bytes() for path in [*files, *definitions_file(config.definitions)]
    )
    version = commit = None
    with suppress(metadata.PackageNotFoundError):
        installed = metadata.distribution("audd-jax")
        origin = json.loads(installed.read_text("direct_url.json") or "{}")
        version, commit = installed.version, origin.get("vcs_info", {}).get("commit_id")
    if (_PACKAGE.parent / ".git").exists():
        with suppress(OSError, subprocess.CalledProcessError):
            command = ["git", "-C", str(_PACKAGE), "rev-parse", "HEAD"]
            commit = subprocess.check_output(command, text=True, stderr=subprocess.DEVNULL).strip()
    return {
        "version": version,
        "commit": commit,
        "digest": hashlib.sha256(sources).hexdigest()[:12],
    }


def _differences(stored: ConfigDict, config: ConfigDict) -> list[str]:
    before, now = relevant(stored), relevant(config)
    return [
        f"{key} was {before[key]!r} and is now {now[key]!r}"
        for key in now
        if before.get(key, now[key]) != now[key]
    ]


def _named(code: dict[str, Any]) -> str:
    known = [f"{key} {str(value)[:12]}" for key, value in code.items() if value]
    return " ".join(known) or "a version that it did not record"

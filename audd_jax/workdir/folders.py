"""Which folder a model's name means, and what an export says of itself. Neither needs JAX."""

import json
import os
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import safetensors

from audd_jax import builtin
from data_pipelines.aus import au_name
from data_pipelines.errors import UserError, escaped, first_line

FORMAT_VERSION = 3  # an earlier reader would pass over `model.span`, and give wrong answers
RUN_FILE = "run.json"  # a workdir has it
DESCRIPTION_FILE, WEIGHTS_FILE, INT8_FILE = "config.json", "model.safetensors", "int8.onnx"
VERSION_KEY = "audd_export_version"
_HUB_NAME = re.compile(r"(?!runs/)[A-Za-z0-9][\w-]*/\w[\w.-]*")  # runs/ is where workdirs go


def find_model(name: str | os.PathLike[str]) -> Path:
    """Returns a workdir, an export or, given as a string, the folder of `builtin` or a Hub name."""
    path = Path(name).expanduser()
    if (path / RUN_FILE).is_file() or (path / WEIGHTS_FILE).is_file():
        return path
    if name == builtin.NAME:
        return builtin.DETECTOR
    # A slip in the name of a local folder must not be sent anywhere.
    if isinstance(name, str) and _HUB_NAME.fullmatch(name) and not path.parent.exists():
        return _download(name)
    raise UserError(
        f"No model at {name}: give builtin, a workdir, a folder made by `audd export`, or a "
        "Hugging Face name (owner/name) whose owner is not also a folder here."
    )


def runs_in_8_bits(folder: Path, precision: str | None) -> bool:
    return precision in (None, "auto", "int8") and (folder / INT8_FILE).is_file()


@contextmanager
def described_export(folder: Path, name: str) -> Iterator[dict[str, Any]]:
    """Yields an export's description. Whatever the block cannot read is reported as damage."""
    try:
        description = json.loads((folder / DESCRIPTION_FILE).read_bytes())
        if description[VERSION_KEY] > FORMAT_VERSION:
            raise UserError(
                f"{name} has format version {description[VERSION_KEY]}, and this release reads up "
                f"to {FORMAT_VERSION}. Upgrade audd-jax."
            )
        aus, thresholds = description["config"]["aus"], tuple(map(float, description["thresholds"]))
        if description["aus"] != list(map(au_name, aus)) or not (
            len(thresholds) == len(aus) and all(0 <= value <= 1 for value in thresholds)
        ):
            raise ValueError("its AUs and thresholds disagree")
        warning = str(description.get("warning") or "") or None
        yield description | {"thresholds": thresholds, "warning": warning}
    except (
        AttributeError,
        FileNotFoundError,
        LookupError,
        TypeError,
        ValueError,
        safetensors.SafetensorError,
    ) as error:
        cause = f"{type(error).__name__}: {first_line(error)}"
        raise UserError(
            f"{name} is damaged, or was not made by `audd export` ({cause}). Export it again."
        ) from error


def warn_of(name: str, warning: str | None) -> None:
    """A collapsed model fills a table with results that mean nothing."""
    if warning:
        print(f"audd: warning: {name}: {escaped(warning)}", file=sys.stderr)


def _download(repository: str) -> Path:
    import huggingface_hub

    try:
        wanted = [DESCRIPTION_FILE, WEIGHTS_FILE]
        return Path(huggingface_hub.snapshot_download(repository, allow_patterns=wanted))
    except Exception as error:  # the errors of its HTTP and Xet clients share no other base
        raise UserError(
            f"{repository} is no folder here, and could not be fetched from Hugging Face "
            f"({type(error).__name__}). Check the name, log in with `hf auth login`, or fetch its "
            f"{DESCRIPTION_FILE} and {WEIGHTS_FILE} elsewhere and name their folder."
        ) from error

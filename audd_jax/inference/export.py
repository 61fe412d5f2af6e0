"""A model as a folder to share: its weights, a card for the Hugging Face Hub and perhaps ONNX."""

import re
from pathlib import Path
from typing import Any

from audd_jax.inference.onnx_model import write_onnx
from audd_jax.tables import NETWORKS
from audd_jax.thresholds import FIXED
from audd_jax.workdir.exported import summary, write_exported
from audd_jax.workdir.folders import INT8_FILE
from audd_jax.workdir.trained_model import TrainedModel
from data_pipelines.atomic import atomic_path
from data_pipelines.aus import described
from data_pipelines.errors import UserError

CARD_FILE, ONNX_FILE = "README.md", "model.onnx"
_ROLES = {
    "labelled": "With labels",
    "unlabelled": "Without labels",
    "selection": "To choose a step",
    "calibration": "With labels, to choose thresholds",
}


def check_new_folder(folder: Path) -> None:
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise UserError(f"{folder} exists already; choose another --out.")


def export(
    model: TrainedModel, folder: Path, *, onnx: bool, half: bool = False, int8: bytes | None = None
) -> float | None:
    """With `onnx`, returns how far onnxruntime's probabilities were from ours."""
    check_new_folder(folder)
    with atomic_path(folder.resolve()) as partial:
        partial.mkdir()
        write_exported(model, partial, half=half)
        if int8:
            (partial / INT8_FILE).write_bytes(int8)
        card = model_card(summary(model), onnx=onnx)
        (partial / CARD_FILE).write_text(card, encoding="utf-8")
        return write_onnx(model, partial / ONNX_FILE) if onnx else None


def model_card(description: dict[str, Any], *, onnx: bool) -> str:
    """Reads the export's `config.json` alone, so that it can tell nothing that is not in there."""
    config = description["config"]
    network = NETWORKS[config["model.network"]]
    data = [
        f"| {_text(used['dataset'])} | {_role(role)} | {used['subject_count']:,} "
        f"| {used['frames']:,} |"
        for role, used in description["data"].items()
    ]
    outputs = [
        f"| {described(au)} | {threshold:g} |"
        for au, threshold in zip(description["aus"], description["thresholds"], strict=True)
    ]
    start = "another audd-jax model" if config.get("init_from") else "random weights"
    if config["pretrained"] and not config.get("init_from"):
        start = f"pretrained weights ({_text(config['pretrained'])})"
    lines = [
        "---\nlibrary_name: audd-jax\npipeline_tag: image-classification\n"
        "tags: [jax, facial-action-units]\n---\n",
        "# Facial Action Unit detector\n",
        f"A {_text(config['model.trunk'])} backbone {network.description}, on "
        f"{config['model.image_size']} px faces, trained by the method "
        f"{_text(config['method'])} for {description['step']:,} steps from "
        f"{start}. Its faces are aligned as {_text(description['alignment'])}.\n",
        *([f"**Warning:** {_text(description['warning'])}\n"] if description["warning"] else []),
        "```\naudd predict THIS_FOLDER video.mp4 --out aus.csv\n```\n",
        "## Training data\n\n| Dataset | Use | Subjects | Frames |\n|---|---|---|---|",
        *data,
        "\nThe terms of these datasets may restrict sharing or using this model.\n",
        "## Outputs\n\n| Action Unit | Present from a probability of |\n|---|---|",
        *outputs,
    ]
    if any(used["dataset"] == "wild" for used in description["data"].values()):
        lines.append(
            "\n`wild` is FairFace's photographs (Kärkkäinen and Joo, 2021; CC BY 4.0). Its AUs are "
            "model-labelled, not FACS codes."
        )
    if description["thresholds_are"] != FIXED:
        lines.append(
            "\nThe thresholds were fitted to the data above, and may not suit another camera."
        )
    if onnx:
        lines.append(
            "\n`model.onnx` maps `crops`, aligned uint8 RGB of [batch, 256, 256, 3], to "
            "`probabilities` in this order."
            + " It also takes their `landmarks`, [batch, 468, 2]."
            * network.reads_landmarks
        )
    lines.append(
        "\n## Limits\n\nThe outputs say whether a movement is present, not its intensity and not "
        "an emotion. Accuracy falls on cameras, poses and people unlike the training data: check "
        "it on labelled frames of your own."
    )
    return "\n".join(lines) + "\n"


def _role(role: str) -> str:
    kind, _, earlier = role.partition(" ")
    return _ROLES.get(kind, _text(kind)) + (", by an earlier model" if earlier else "")


def _text(words: str) -> str:
    """Writes marks as character references, which neither Markdown nor HTML reads as markup."""
    return re.sub(r"[^\w .,-]|(?<![^\W_])_|_(?![^\W_])", lambda mark: f"&#{ord(mark[0])};", words)

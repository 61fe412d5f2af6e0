"""The README of an exported model, in the form that the Hugging Face Hub shows."""

import re
from typing import Any

from audd_jax.inference.au_names import described
from audd_jax.models.architecture import DINOV2, HYBRID, PLAIN, REGIONS, RELATIONS
from audd_jax.workdir.trained_model import FIXED

_NETWORKS = {
    HYBRID: "and transformer hybrid",
    PLAIN: "with dense layers",
    REGIONS: "with a branch for each AU's regions",
    RELATIONS: "with a branch for each AU's regions and a transformer over those",
}
_ROLES = {
    "labelled": "With labels",
    "unlabelled": "Without labels",
    "selection": "To choose a step",
    "calibration": "With labels, to choose thresholds",
}


def model_card(description: dict[str, Any], *, onnx: bool) -> str:
    """From the export's `config.json` alone, so that it can tell nothing that is not in there."""
    config = description["config"]
    network, trunk = config["model.network"], config["model.trunk"]
    kind = "transformer" if trunk == DINOV2 else _NETWORKS[network]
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
        f"A {trunk} {kind} on {config['model.image_size']} px "
        f"faces, trained by the method {_text(config['method'])} for {description['step']:,} steps "
        f"from {start}. Its faces are aligned as {_text(description['alignment'])}.\n",
        "```\naudd predict THIS_FOLDER video.mp4 --out aus.csv\n```\n",
        "## Training data\n\n| Dataset | Use | Subjects | Frames |\n|---|---|---|---|",
        *data,
        "\nThe terms of these datasets may restrict sharing or using this model.\n",
        "## Outputs\n\n| Action Unit | Present from a probability of |\n|---|---|",
        *outputs,
    ]
    if description["thresholds_are"] != FIXED:
        lines.append(
            "\nThe thresholds were fitted to the data above, and may not suit another camera."
        )
    if onnx:
        lines.append(
            "\n`model.onnx` maps `crops`, aligned uint8 RGB of [batch, 256, 256, 3], to "
            "`probabilities` in this order."
            + " It also takes their `landmarks`, [batch, 468, 2]."
            * (network in (REGIONS, RELATIONS))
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
    """As character references, which neither Markdown nor HTML reads as markup."""
    return re.sub(r"[^\w .,-]|(?<![^\W_])_|_(?![^\W_])", lambda mark: f"&#{ord(mark[0])};", words)

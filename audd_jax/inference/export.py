"""A workdir to a folder that can be shared: the model, its card and, if asked for, ONNX."""

from pathlib import Path

from audd_jax.inference.model_card import model_card
from audd_jax.inference.onnx_model import write_onnx
from audd_jax.workdir.exported import describe, open_model, write_exported
from data_pipelines.atomic import atomic_path
from data_pipelines.errors import UserError

CARD_FILE, ONNX_FILE = "README.md", "model.onnx"


def export(model_name: str, folder: Path, *, onnx: bool) -> float | None:
    """With `onnx`, returns how far onnxruntime's probabilities were from ours."""
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise UserError(f"{folder} exists already; choose another --out.")
    model = open_model(model_name)
    with atomic_path(folder.resolve()) as partial:
        partial.mkdir()
        write_exported(model, partial)
        card = model_card(describe(model), onnx=onnx)
        (partial / CARD_FILE).write_text(card, encoding="utf-8")
        return write_onnx(model, partial / ONNX_FILE) if onnx else None

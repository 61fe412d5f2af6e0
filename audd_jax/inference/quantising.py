"""A model in 8 bits, by ONNX Runtime's static quantisation of its lowered graph."""

import logging
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import onnx

from audd_jax.evaluation.scoring import read_faces, score_frames
from audd_jax.inference.lowering import Unsupported, lower
from audd_jax.inference.onnx_model import TOLERANCE
from audd_jax.ops import Numerics
from audd_jax.protocol import select
from audd_jax.workdir.int8 import BATCH_SIZE, INPUT, OUTPUT
from audd_jax.workdir.trained_model import TrainedModel
from data_pipelines.errors import UserError
from data_pipelines.onnx_sessions import import_runtime, open_session
from data_pipelines.storage.dataset import open_dataset

MOST_FACES = 512  # half of them set the ranges, and the others measure the error
FEWEST_FACES = 16


def quantised(model: TrainedModel, data_dir: Path, dataset: str) -> tuple[bytes, np.ndarray]:
    """Returns the 8-bit graph, and how far its probabilities are from JAX's on other faces."""
    frames = select(open_dataset(data_dir, dataset), model.record.config, "train")
    if frames.dataset.alignment != model.record.alignment:
        raise UserError(f"{dataset} is not aligned as the model's data was. Give --int8 another.")
    if len(frames) < FEWEST_FACES:
        raise UserError(f"--int8 needs {FEWEST_FACES} training faces; {dataset} has {len(frames)}.")
    try:
        graph = lower(model.detector, model.params).SerializeToString()
    except Unsupported as error:
        raise UserError(
            f"--int8 is for models like `small` and builtin, and this one has {error}. Export it "
            "without --int8."
        ) from error
    frames = frames.at_most(MOST_FACES)
    crops, _ = read_faces(model.detector, frames)
    others = frames.where(np.arange(1, len(frames), 2))
    expected = score_frames(model.detector.clone(numerics=Numerics()), model.params, others)
    difference = np.abs(_scores(graph, crops[1::2][:BATCH_SIZE]) - expected[:BATCH_SIZE]).max()
    if not difference <= TOLERANCE:
        raise UserError(
            f"The converted model differs from this one by {difference:.2g}, so nothing was "
            "written. Export without --int8, and report the version of jax."
        )
    graph = in_8_bits(graph, crops[::2])
    return graph, np.abs(_scores(graph, crops[1::2]) - expected)


def in_8_bits(graph: bytes, crops: np.ndarray) -> bytes:
    """Each tensor's range is the widest that it takes on `crops`."""
    runtime = import_runtime()
    from onnxruntime import quantization

    class Batches(quantization.CalibrationDataReader):
        batches = iter(_batches(crops))

        def get_next(self) -> dict[str, np.ndarray] | None:
            return next(self.batches, None)

    with tempfile.TemporaryDirectory() as scratch:
        plain, result = Path(scratch, "plain.onnx"), Path(scratch, "int8.onnx")
        # This level removes the transposes between layers, and does nothing for one processor.
        basic = runtime.GraphOptimizationLevel.ORT_ENABLE_BASIC
        open_session(graph, graph_optimization_level=basic, optimized_model_filepath=str(plain))
        logging.disable(logging.WARNING)  # it advises the step that was just taken
        try:
            quantization.quantize_static(
                plain,
                result,
                Batches(),
                per_channel=True,
                activation_type=quantization.QuantType.QUInt8,
                nodes_to_quantize=_worth_quantising(onnx.load(plain).graph),
                extra_options={"OpTypesToExcludeOutputQuantization": ["MatMul"]},
            )
        finally:
            logging.disable(logging.NOTSET)
        return result.read_bytes()


def _worth_quantising(graph: Any) -> list[str]:
    """Returns the trunk and the dense layers. On three colours, the stem is faster in float32."""
    kinds = [node.op_type for node in graph.node]
    weights = {tensor.name for tensor in graph.initializer}
    dense = [node for node in graph.node if node.op_type == "MatMul" and node.input[1] in weights]
    trunk = graph.node[kinds.index("Conv") : kinds.index("MatMul")] if "Conv" in kinds else []
    layers = [node for node in trunk[1:] if node.op_type in ("Conv", "Add", "Relu")]
    return [node.name for node in layers + dense]


def _batches(crops: np.ndarray) -> list[dict[str, np.ndarray]]:
    return [
        {INPUT: crops[first : first + BATCH_SIZE]} for first in range(0, len(crops), BATCH_SIZE)
    ]


def _scores(graph: bytes, crops: np.ndarray) -> np.ndarray:
    session = open_session(graph)
    return np.concatenate([session.run([OUTPUT], batch)[0] for batch in _batches(crops)])

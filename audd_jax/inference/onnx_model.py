"""The model as ONNX, converted by jax2onnx and checked in onnxruntime before it is kept."""

import logging
from pathlib import Path

import jax
import numpy as np
from jax.extend.core import jaxpr_as_fun

from audd_jax.inference.crops import crop_probabilities
from audd_jax.models.numerics import Numerics
from audd_jax.workdir.trained_model import TrainedModel
from data_pipelines.errors import UserError
from data_pipelines.faces.geometry import CROP_SIZE

INPUT, OUTPUT = "crops", "probabilities"
OPSET = 21
TOLERANCE = 1e-4


def write_onnx(model: TrainedModel, path: Path) -> float:
    """Returns the largest difference from JAX on two trial pictures."""
    # They log a traceback for each plug-in that they can't load, none of which we use.
    for library in ("jax2onnx", "onnx_ir"):
        logging.getLogger(library).setLevel(logging.ERROR)
    try:
        import jax2onnx
        import onnx_ir
        import onnxruntime
        from onnx_ir.passes import common as passes
    except ModuleNotFoundError as error:
        raise UserError('--onnx needs an extra: pip install "audd-jax[onnx]"') from error

    detector = model.detector.clone(numerics=Numerics(platform="portable"))
    params = jax.device_get(model.params)

    def score(crop: jax.Array) -> jax.Array:
        return crop_probabilities(detector, params, crop[None])[0]

    trials = _trial_crops()
    expected = [jax.jit(score)(crop) for crop in trials]
    # Traced first, since jax2onnx patches jax.numpy while it traces and JAX would cache the result.
    # It can't pad an array of unknown length, so the batch is a loop over single crops.
    traced = jaxpr_as_fun(jax.make_jaxpr(score)(trials[0]))
    graph = jax2onnx.to_onnx(
        lambda crops: jax.lax.map(lambda crop: traced(crop)[0], crops),
        [jax.ShapeDtypeStruct(("batch", *trials.shape[1:]), np.uint8)],
        model_name="audd",
        opset=OPSET,
        return_mode="ir",
        input_names=[INPUT],
        output_names=[OUTPUT],
    )
    for tidy in (
        passes.LiftSubgraphInitializersToMainGraphPass,
        passes.RemoveUnusedNodesPass,  # onnxruntime would warn of each unused constant
        passes.ClearMetadataAndDocStringPass,  # holds paths of this machine
    ):
        tidy()(graph)
    onnx_ir.save(graph, path)

    session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
    difference = float(np.abs(session.run([OUTPUT], {INPUT: trials})[0] - expected).max())
    if not difference <= TOLERANCE:
        raise UserError(
            f"The ONNX model differs from this one by {difference:.2g}, so nothing was written. "
            "Export without --onnx, and report the versions of jax and jax2onnx."
        )
    return difference


def _trial_crops() -> np.ndarray:
    """Coarse blocks, since fine noise would shrink to an even grey."""
    blocks = np.random.default_rng(0).integers(256, size=(2, 16, 16, 3), dtype=np.uint8)
    return blocks.repeat(CROP_SIZE // 16, axis=1).repeat(CROP_SIZE // 16, axis=2)

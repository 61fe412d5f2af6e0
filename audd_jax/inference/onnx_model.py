"""The model as ONNX, converted by jax2onnx and checked in onnxruntime before it is kept."""

import json
import logging
from functools import partial
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jax.extend.core import jaxpr_as_fun

from audd_jax.models.parameters import Params
from audd_jax.models.preprocessing import probabilities
from audd_jax.ops import Numerics
from audd_jax.workdir.int8 import OUTPUT
from audd_jax.workdir.trained_model import TrainedModel
from data_pipelines.aus import au_name
from data_pipelines.errors import UserError
from data_pipelines.faces.geometry import CROP_SIZE, MESH_POINTS
from data_pipelines.onnx_sessions import open_session

OPSET = 21
TOLERANCE = 1e-4


def write_onnx(model: TrainedModel, path: Path) -> float:
    """Returns the largest difference from JAX on two trial pictures."""
    # They log a traceback for each plug-in that they can't load, none of which we use.
    for library in ("jax2onnx", "onnx_ir"):
        logging.getLogger(library).setLevel(logging.ERROR)
    try:
        import jax2onnx
    except ModuleNotFoundError as error:
        raise UserError('--onnx needs an extra: in the checkout, pip install ".[onnx]"') from error

    detector = model.detector.clone(numerics=Numerics(platform="onnx"))
    params = jax.device_get(model.params)

    def flat(params: Params, *face: jax.Array) -> jax.Array:
        # From JAX 0.11, jax2onnx converts neither an inner jit nor the unpacking of a constant.
        with jax.disable_jit(), jax.ensure_compile_time_eval():
            return probabilities(detector, params, *(part[None] for part in face))[0]

    trials = _trial_inputs(detector.reads_landmarks)
    expected = np.asarray(jax.jit(partial(probabilities, detector))(params, *trials.values()))
    first = [batch[0] for batch in trials.values()]
    # Traced first, since jax2onnx patches jax.numpy while it traces and JAX would cache the result.
    traced = jaxpr_as_fun(jax.make_jaxpr(flat)(params, *first))
    single = jax2onnx.to_onnx(
        lambda *face: traced(*jax.tree.leaves(params), *face)[0], first, opset=OPSET
    )
    batched = _over_a_batch(single, trials, len(detector.aus))
    thresholds = list(map(float, model.thresholds.values))
    for key, values in (("aus", list(map(au_name, detector.aus))), ("thresholds", thresholds)):
        batched.metadata_props.add(key=key, value=json.dumps(values))
    path.write_bytes(batched.SerializeToString())

    session = open_session(path.read_bytes())
    difference = float(np.abs(session.run([OUTPUT], trials)[0] - expected).max())
    if not difference <= TOLERANCE:
        raise UserError(
            f"The ONNX model differs from this one by {difference:.2g}, so nothing was written. "
            "Export without --onnx, and report the versions of jax and jax2onnx."
        )
    return difference


def _over_a_batch(single: Any, inputs: dict[str, np.ndarray], au_count: int) -> Any:
    """Loop over the crops, since jax2onnx can't convert padding when a length is unknown."""
    import onnx_ir
    from onnx import TensorProto, helper
    from onnx_ir.passes import common as passes

    # Scan fails on an empty batch, so that one is padded to one face, whose answer is cut off.
    node, padded = helper.make_node, [f"padded_{name}" for name in inputs]
    nodes = [
        node("Constant", [], ["zero"], value_ints=[0]),
        node("Constant", [], ["one"], value_ints=[1]),
        node("Shape", ["crops"], ["count"], end=1),
        node("Sub", ["one", "count"], ["shortfall"]),
        node("Max", ["shortfall", "zero"], ["spare"]),
        node("Concat", ["zero", "spare"], ["pads"], axis=0),
        *(node("Pad", [name, "pads", "", "zero"], [f"padded_{name}"]) for name in inputs),
        node("Scan", padded, ["scanned"], body=single.graph, num_scan_inputs=len(inputs)),
        node("Slice", ["scanned", "zero", "count"], [OUTPUT]),
    ]
    graph = helper.make_graph(
        nodes,
        "audd",
        [
            helper.make_tensor_value_info(
                name, helper.np_dtype_to_tensor_dtype(batch.dtype), ["batch", *batch.shape[1:]]
            )
            for name, batch in inputs.items()
        ],
        [helper.make_tensor_value_info(OUTPUT, TensorProto.FLOAT, ["batch", au_count])],
    )
    single.graph.CopyFrom(graph)
    batched = onnx_ir.from_proto(single)
    passes.LiftSubgraphInitializersToMainGraphPass()(batched)
    passes.RemoveUnusedNodesPass()(batched)  # onnxruntime would warn of each unused constant
    passes.ClearMetadataAndDocStringPass()(batched)  # these can hold local paths
    return onnx_ir.to_proto(batched)


def _trial_inputs(with_landmarks: bool) -> dict[str, np.ndarray]:
    """The crops are coarse blocks, since fine noise would shrink to an even grey."""
    rng = np.random.default_rng(0)
    blocks = rng.integers(256, size=(2, 16, 16, 3), dtype=np.uint8)
    inputs = {"crops": blocks.repeat(CROP_SIZE // 16, axis=1).repeat(CROP_SIZE // 16, axis=2)}
    landmarks = CROP_SIZE * (0.25 + rng.random((2, MESH_POINTS, 2), np.float32) / 2)
    return inputs | {"landmarks": landmarks} if with_landmarks else inputs

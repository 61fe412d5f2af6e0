"""The traced Flax model as an ONNX graph in the form that ONNX Runtime can quantise and fuse.

jax2onnx converts every model, but its graphs keep the BatchNorms apart, pool in slices and have a
fixed batch, so the trunk would leave 8 bits after every layer. This takes only the few operations
of a ResNet and a transformer.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial
from itertools import pairwise
from typing import Any

import flax.linen as nn
import jax
import numpy as np
import onnx
from jax.extend import core
from onnx import helper, numpy_helper

from audd_jax.inference.onnx_model import OPSET
from audd_jax.models.detector import Detector
from audd_jax.models.layers import FrozenBatchNorm
from audd_jax.models.parameters import Params
from audd_jax.models.preprocessing import probabilities
from audd_jax.models.resnet import ConvNorm
from audd_jax.ops import Maps, Numerics
from audd_jax.workdir.int8 import INPUT, OUTPUT

# The batch's length while tracing. It is a prime, so a length that it divides holds the batch.
_BATCH = 1009
_TO_CHANNELS_FIRST, _TO_CHANNELS_LAST = (0, 3, 1, 2), (0, 2, 3, 1)
_ELEMENTWISE = {
    **{name: name.title() for name in ("add", "sub", "mul", "div", "neg", "exp", "sqrt", "max")},
    **{"logistic": "Sigmoid", "copy": "Identity", "stop_gradient": "Identity"},
}
Value = str | np.ndarray  # the name of a node's output, or a constant


class Unsupported(Exception):
    """The model has an operation that is not converted. The message names it."""


def lower(detector: Detector, params: Params) -> onnx.ModelProto:
    """Returns a float32 graph from `crops`, uint8 at `framed_size`, to `probabilities`."""
    detector, side = detector.clone(numerics=Numerics()), detector.architecture.framed_size
    if detector.reads_landmarks:
        raise Unsupported("landmarks")
    crops = jax.ShapeDtypeStruct((_BATCH, side, side, 3), np.uint8)
    with jax.disable_jit(), nn.intercept_methods(_fused):
        traced = jax.make_jaxpr(partial(probabilities, detector, jax.device_get(params)))(crops)
    graph = _Graph()
    [result] = graph.run(traced, [INPUT])
    graph.nodes.append(helper.make_node("Identity", [str(result)], [OUTPUT]))
    info = helper.make_tensor_value_info
    inputs = [info(INPUT, onnx.TensorProto.UINT8, ["batch", side, side, 3])]
    outputs = [info(OUTPUT, onnx.TensorProto.FLOAT, ["batch", len(detector.aus)])]
    return helper.make_model_gen_version(
        helper.make_graph(graph.nodes, "audd", inputs, outputs, graph.constants),
        opset_imports=[helper.make_opsetid("", OPSET)],
    )


def _fused(call: Callable[..., Any], args: Any, kwargs: Any, context: Any) -> Any:
    """Traces the layers that have one ONNX operator as that operator."""
    layer = context.module
    if isinstance(layer, nn.LayerNorm) and context.method_name == "__call__":
        params = layer.variables["params"]
        return _LAYER_NORM.bind(*args, params["scale"], params["bias"], epsilon=layer.epsilon)
    if isinstance(layer, ConvNorm) and context.method_name == "__call__":
        if layer.kind.bit:
            raise Unsupported("GroupNorm")
        return _convolved(layer, *args)
    return call(*args, **kwargs)


def _convolved(layer: ConvNorm, x: Maps) -> Maps:
    params = layer.variables["params"]
    # The frozen norm is affine, so two points give its gain and its shift.
    points = np.zeros((2, 1, 1, layer.features), np.float32)
    points[1] = 1
    shift, one = FrozenBatchNorm(parent=None).apply({"params": params["norm"]}, points)
    kernel = (params["conv"]["kernel"] * (one - shift)[None]).transpose(3, 2, 0, 1)
    return _CONV.bind(x, kernel, shift.ravel(), stride=layer.stride)


_LAYER_NORM, _CONV = core.Primitive("layer_norm"), core.Primitive("conv")
_LAYER_NORM.def_abstract_eval(lambda x, *_, **__: x)
_CONV.def_abstract_eval(
    lambda x, kernel, _, stride: x.update(
        shape=(x.shape[0], *(-(-side // stride) for side in x.shape[1:3]), kernel.shape[0])
    )
)


def _is_per_colour(step: Any) -> bool:
    return step.invars[0].aval.shape[1:3] > step.invars[1].aval.shape[1:3] == (1, 1)


class _Graph:
    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []

    def run(self, traced: core.ClosedJaxpr, inputs: Sequence[Value]) -> list[Value]:
        """Adds a program's nodes. What does not depend on the crops is computed now."""
        jaxpr = traced.jaxpr
        values = dict(
            zip([*jaxpr.constvars, *jaxpr.invars], [*traced.consts, *inputs], strict=True)
        )

        def read(atom: Any) -> Value:
            return np.asarray(atom.val, atom.aval.dtype) if hasattr(atom, "val") else values[atom]

        for step in jaxpr.eqns:
            operands = list(map(read, step.invars))
            if inner := step.params.get("call_jaxpr") or step.params.get("jaxpr"):
                results = self.run(inner, operands)
            elif any(isinstance(operand, str) for operand in operands):
                results = self._lowered(step, *operands)
            else:
                results = step.primitive.bind(*operands, **step.params)
            results = results if isinstance(results, list | tuple) else [results]
            values.update(zip(step.outvars, results, strict=True))
        return list(map(read, jaxpr.outvars))

    def _lowered(self, step: Any, x: Value, *others: Value) -> Any:
        node, options = self._node, step.params
        given, shape = step.invars[0].aval.shape, step.outvars[0].aval.shape
        match step.primitive.name:
            case "max" if not isinstance(others[0], str) and not np.any(others[0]):
                return node("Relu", x)
            case "sub" | "mul" | "div" as name if shape[3:] == (3,) and _is_per_colour(step):
                # Broadcasting over three numbers at a time would take as long as three layers.
                return node(name.title(), x, node("Expand", others[0], [1, 1, shape[2], 3]))
            case name if name in _ELEMENTWISE:
                return node(_ELEMENTWISE[name], x, *others)
            case "square":
                return node("Mul", x, x)
            case "erfc":
                return node("Sub", np.float32(1), node("Erf", x))
            case "convert_element_type":
                kind = helper.np_dtype_to_tensor_dtype(np.dtype(options["new_dtype"]))
                return node("Cast", x, to=kind)
            case "reshape" | "squeeze" | "broadcast_in_dim" if math.prod(given) == math.prod(shape):
                return self._reshaped(x, shape)
            case "transpose":
                return self._rearranged(x, given, options["permutation"], shape)
            case "slice" if options["strides"] is None:
                return node(
                    "Slice",
                    x,
                    options["start_indices"][1:],
                    options["limit_indices"][1:],
                    range(1, len(shape)),
                )
            case "split":
                axis, ends = options["axis"], np.cumsum([0, *options["sizes"]])
                return [node("Slice", x, [low], [high], [axis]) for low, high in pairwise(ends)]
            case "reduce_sum" | "reduce_max" as name:
                return node(name.title().replace("_", ""), x, options["axes"], keepdims=0)
            case "dot_general":
                return self._product(step, x, *others)
            case "layer_norm":
                return node("LayerNormalization", x, *others, epsilon=options["epsilon"])
            case "conv":
                pads, strides = [step.invars[1].aval.shape[-1] // 2] * 4, [options["stride"]] * 2
                return self._channels_first("Conv", x, *others, pads=pads, strides=strides)
            case "reduce_window_max":
                return self._channels_first(
                    "MaxPool",
                    x,
                    kernel_shape=options["window_dimensions"][1:3],
                    strides=options["window_strides"][1:3],
                    pads=np.transpose(options["padding"][1:3]).ravel().tolist(),
                )
        raise Unsupported(step.primitive.name)

    def _product(self, step: Any, *operands: Value) -> str:
        """Lays both operands out as stacks of matrices."""
        summed, stacked = step.params["dimension_numbers"]
        matrices = []
        for side, x in enumerate(operands):
            shape = step.invars[side].aval.shape
            free = [axis for axis in range(len(shape)) if axis not in summed[side] + stacked[side]]
            groups = (summed[side], free) if side else (free, summed[side])
            order = [*stacked[side], *groups[0], *groups[1]]
            lengths = [math.prod(shape[axis] for axis in group) for group in groups]
            stack = [shape[axis] for axis in stacked[side]]
            matrices.append(self._rearranged(x, shape, order, [*stack, *lengths]))
        product = self._node("MatMul", *matrices)
        return self._reshaped(product, step.outvars[0].aval.shape) if stacked[0] else product

    def _channels_first(self, operator: str, x: Value, *others: Value, **attributes: Any) -> str:
        """ONNX Runtime cancels the transposes between one such layer and the next."""
        x = self._node("Transpose", x, perm=_TO_CHANNELS_FIRST)
        x = self._node(operator, x, *others, **attributes)
        return self._node("Transpose", x, perm=_TO_CHANNELS_LAST)

    def _rearranged(
        self, x: Value, given: Sequence[int], order: Sequence[int], shape: Sequence[int]
    ) -> Value:
        """Transposes and then reshapes. Axes of length one would only slow the transpose."""
        kept = [axis for axis, length in enumerate(given) if length > 1]
        moves = [kept.index(axis) for axis in order if axis in kept]
        if moves != sorted(moves):
            x = self._node(
                "Transpose", self._reshaped(x, [given[axis] for axis in kept]), perm=moves
            )
        return self._reshaped(x, shape)

    def _reshaped(self, x: Value, shape: Sequence[int]) -> str:
        return self._node("Reshape", x, [length if length % _BATCH else -1 for length in shape])

    def _node(self, operator: str, *operands: Any, **attributes: Any) -> str:
        names = [each if isinstance(each, str) else self._constant(each) for each in operands]
        name = f"{operator}_{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, names, [f"{name}_out"], name, **attributes))
        return f"{name}_out"

    def _constant(self, value: Any) -> str:
        name = f"constant_{len(self.constants)}"
        self.constants.append(numpy_helper.from_array(np.asarray(value), name))
        return name

"""The one place that starts ONNX Runtime, so that it never reports to its makers."""

import functools
import os
from typing import Any

import numpy as np

_ON_THE_CPU = ["CPUExecutionProvider"]


def import_runtime() -> Any:
    # It reads this once, and would otherwise store an ID and send events over the network.
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    onnxruntime.disable_telemetry_events()  # Windows has its own tracing, and ignores the variable
    return onnxruntime


def open_session(graph: bytes, **settings: Any) -> Any:
    """Returns a session that runs on its caller's thread. Several may call it at once."""
    return _session(graph, settings, safe_sums=_sums_saturate())


def _session(graph: bytes, settings: dict[str, Any], *, safe_sums: bool) -> Any:
    runtime = import_runtime()
    options = runtime.SessionOptions()
    for key, value in {"intra_op_num_threads": 1, "log_severity_level": 3, **settings}.items():
        setattr(options, key, value)
    options.add_session_config_entry("session.x64quantprecision", str(int(safe_sums)))
    return runtime.InferenceSession(graph, options, _ON_THE_CPU)


@functools.cache
def _sums_saturate() -> bool:
    """Without VNNI, x86's fast 8-bit kernels clip their sums. The safe ones take twice as long."""
    from onnx import parser

    graph = parser.parse_model(
        """<ir_version: 10, opset_import: ["" : 21]>
        product (uint8[N, N] x, int8[N, N] y) => (int32[N, N] z) { z = MatMulInteger(x, y) }"""
    )
    session = _session(graph.SerializeToString(), {}, safe_sums=False)
    x, y = np.full((32, 32), 255, np.uint8), np.full((32, 32), 127, np.int8)
    return not np.array_equal(session.run(None, {"x": x, "y": y})[0], x.astype(int) @ y)

"""The one place that starts ONNX Runtime, so that it never reports to its makers."""

import os
from typing import Any


def import_runtime() -> Any:
    # It reads this once, and would otherwise store an ID and send events over the network.
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    onnxruntime.disable_telemetry_events()  # Windows has its own tracing, and ignores the variable
    return onnxruntime


def open_session(graph: bytes, **settings: Any) -> Any:
    """Returns a session that runs on its caller's thread. Several may call it at once."""
    runtime = import_runtime()
    options = runtime.SessionOptions()
    for key, value in {"intra_op_num_threads": 1, "log_severity_level": 3, **settings}.items():
        setattr(options, key, value)
    # Without VNNI, the faster 8-bit kernels of x86 overflow.
    options.add_session_config_entry("session.x64quantprecision", "1")
    return runtime.InferenceSession(graph, options, ["CPUExecutionProvider"])

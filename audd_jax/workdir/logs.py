"""`metrics.jsonl`, and the same results for TensorBoard."""

import json
import time
from pathlib import Path
from typing import Any

from audd_jax import hosts
from data_pipelines.atomic import write_text
from data_pipelines.errors import UserError
from data_pipelines.storage.tfrecord import framed

METRICS_FILE = "metrics.jsonl"
Row = dict[str, Any]


def read_metrics(workdir: Path) -> list[Row]:
    path = workdir / METRICS_FILE
    # What follows the last newline is nothing, or a line that a kill cut short.
    lines = path.read_bytes().split(b"\n")[:-1] if path.exists() else []
    try:
        return [json.loads(line) for line in lines]
    except ValueError as error:
        raise UserError(f"{path} is damaged ({error}). Remove the line that is no JSON.") from error


class Logs:
    """Every host keeps the rows, and the first writes them."""

    def __init__(self, workdir: Path, resumed_at: int) -> None:
        # Steps after the checkpoint are about to be repeated, and should appear once.
        self.rows = [row for row in read_metrics(workdir) if row["step"] <= resumed_at]
        self._metrics = workdir / METRICS_FILE
        self._events = workdir / "tensorboard" / f"events.out.tfevents.{time.time_ns()}"
        if hosts.is_first():
            write_text(self._metrics, "".join(json.dumps(row) + "\n" for row in self.rows))
            self._events.parent.mkdir(exist_ok=True)
            self._add_event(file_version="brain.Event:2")
            self._add_event(step=resumed_at + 1, session_log={"status": "START"})

    def write(self, row: Row) -> None:
        self.rows.append(row)
        if hosts.is_first():
            _append(self._metrics, f"{json.dumps(row)}\n".encode())
            values = [{"tag": name, "simple_value": row[name]} for name in row if name != "step"]
            self._add_event(step=row["step"], summary={"value": values})

    def _add_event(self, **fields: Any) -> None:
        """Not by SummaryWriter: on a full disk its thread dies, and its callers wait for ever."""
        from tensorboardX.proto.event_pb2 import Event  # slow to import, and readers don't need it

        _append(self._events, framed(Event(wall_time=time.time(), **fields).SerializeToString()))


def _append(path: Path, content: bytes) -> None:
    try:
        with path.open("ab") as file:
            file.write(content)
    except OSError as error:
        raise UserError(
            f"Could not write {path} ({error.strerror}). The checkpoints are kept: mend that, and "
            "the same command resumes."
        ) from error

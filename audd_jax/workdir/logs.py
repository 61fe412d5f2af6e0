"""`metrics.jsonl`, and the same figures for TensorBoard."""

import json
from pathlib import Path
from typing import Any

from data_pipelines.atomic import write_text

METRICS_FILE = "metrics.jsonl"
Row = dict[str, Any]


def read_metrics(workdir: Path) -> list[Row]:
    path = workdir / METRICS_FILE
    # What follows the last newline is nothing, or a line that a kill cut short.
    lines = path.read_bytes().split(b"\n")[:-1] if path.exists() else []
    return [json.loads(line) for line in lines]


class Logs:
    def __init__(self, workdir: Path, resumed_at: int) -> None:
        from tensorboardX import SummaryWriter  # slow to import, and readers don't need it

        # Steps after the checkpoint are about to be repeated, and should appear once.
        self.rows = [row for row in read_metrics(workdir) if row["step"] <= resumed_at]
        write_text(workdir / METRICS_FILE, "".join(json.dumps(row) + "\n" for row in self.rows))
        self._file = (workdir / METRICS_FILE).open("a", encoding="utf-8")
        self._board = SummaryWriter(str(workdir / "tensorboard"), purge_step=resumed_at + 1)

    def __enter__(self) -> "Logs":
        return self

    def __exit__(self, *exception: object) -> None:
        self._file.close()
        self._board.close()

    def write(self, row: Row) -> None:
        self.rows.append(row)
        print(json.dumps(row), file=self._file, flush=True)
        for name, value in row.items():
            if name != "step":
                self._board.add_scalar(name, float(value), row["step"])

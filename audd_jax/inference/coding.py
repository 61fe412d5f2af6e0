"""Code files into a CSV and overlays, going on past a broken one."""

import sys
import traceback
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

import pandas as pd
from tqdm import tqdm

from audd_jax.inference.inputs import Input
from audd_jax.inference.overlay import write_overlay
from audd_jax.inference.predictor import Outcome, Predictor
from audd_jax.inference.visibility import HIDES
from data_pipelines.errors import UserError, escaped
from data_pipelines.spreadsheet import write_csv_parts


def code_files(
    predictor: Predictor,
    inputs: list[Input],
    out: Path,
    overlays: dict[Input, Path],
    *,
    aligned: bool,
) -> list[str]:
    """Returns the names of the inputs that failed. If none gave a row, no CSV is written."""
    failed: dict[str, None] = {}
    totals = dict.fromkeys(["frames", "faces", "flagged", "hidden", "empty"], 0)
    thresholds = dict(zip(predictor.aus, predictor.thresholds, strict=True))

    def fail(source: Input, message: str) -> None:
        failed[source.name] = None
        tqdm.write(f"audd: error: {message}", file=sys.stderr)

    def tables(outcomes: Iterator[Outcome]) -> Iterator[pd.DataFrame]:
        for source, table, error in outcomes:
            if error:
                kept = f" (frames 1 to {table['frame'].iloc[-1]} are coded)" if len(table) else ""
                fail(source, _explain(source, error) + kept)
            if len(damaged := table["frame"][table["damaged"] == 1].unique()):
                tqdm.write(
                    f"audd: warning: {escaped(source.name)}: {len(damaged):,} frames are damaged, "
                    f"the first at frame {damaged[0]}, and their AUs are left empty; copy it again",
                    file=sys.stderr,
                )
            if source in overlays and len(table):
                try:
                    write_overlay(source, table, thresholds, overlays[source])
                except Exception as error:  # a picture must not cost the table
                    fail(source, f"{_explain(source, error)} (in its overlay; its rows are kept)")
            totals["frames"] += table["frame"].nunique()
            totals["faces"] += table["success"].sum()
            totals["flagged"] += (table[["profile", "tiny"]] == 1).any(axis=1).sum()
            totals["hidden"] += (table[list(HIDES)] == 1).any(axis=1).sum()
            totals["empty"] += (table["success"] == 0).sum()
            yield table
        if not totals["frames"]:
            raise UserError(f"no input could be read, so {out} was not written")

    with closing(predictor.outcomes(inputs, aligned=aligned)) as outcomes:
        write_csv_parts(tables(outcomes), out)
    print(
        f"Wrote {out}. Files: {len(inputs) - len(failed):,} of {len(inputs):,}. "
        f"Frames: {totals['frames']:,} ({totals['empty']:,} with no face). "
        f"Faces: {totals['faces']:,} ({totals['flagged']:,} profile or tiny, "
        f"{totals['hidden']:,} covered or turned)."
    )
    return list(failed)


def _explain(source: Input, error: Exception) -> str:
    name = escaped(source.name)
    if isinstance(error, UserError):
        return str(error)
    if isinstance(error, FileNotFoundError):
        return f"{name}: no such file or folder; check the path"
    if isinstance(error, OSError):
        return f"{name}: {error}"
    # Our own fault, so the traceback is what a bug report needs.
    return f"{name}: internal error\n{''.join(traceback.format_exception(error)).rstrip()}"

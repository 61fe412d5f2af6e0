"""Train and evaluate a study's runs, skipping what is done."""

import json
import sys
import traceback
from collections import defaultdict
from contextlib import suppress
from pathlib import Path

import jax

from audd_jax.evaluation.evaluate import evaluate, held_out_frames
from audd_jax.hosts import Stopped
from audd_jax.studies.grid import Run, Study
from audd_jax.studies.starts import discard, start_name, train_from_start
from audd_jax.thresholds import read_calibration
from audd_jax.training.checks import check_config
from audd_jax.training.run import plan_run, train_as_planned
from audd_jax.workdir.checkpoints import saved_steps
from audd_jax.workdir.collapse import Collapsed
from audd_jax.workdir.record import read_record
from data_pipelines.atomic import write_text
from data_pipelines.drawn.datasets import DOMAINS
from data_pipelines.errors import UserError
from data_pipelines.storage.dataset import open_dataset


def workdir_of(run: Run, out: Path) -> Path:
    folder, earlier = out / "runs" / run.name, out / "runs" / run.earlier_name
    is_older = earlier.exists() and not folder.exists()
    return earlier if is_older else folder


def result_file(study: Study, run: Run, out: Path) -> Path:
    """Written last, so it marks a finished run. A user's own `audd eval` never touches it."""
    return workdir_of(run, out) / f"study-{study.split or 'test'}.json"


def distinct_runs(study: Study) -> list[Run]:
    first = {run.name: run for run in reversed(study.runs)}
    return [first[name] for name in dict.fromkeys(run.name for run in study.runs)]


def missing_datasets(runs: list[Run]) -> list[str]:
    """Returns, for each, the message that gives its `audd prepare` command."""
    needed = {
        (run.config.data_dir, run.config[role]) for run in runs for role in ("source", "target")
    }
    messages = []
    for data_dir, name in sorted(needed):
        try:
            if name and name not in DOMAINS:  # those are drawn when first needed
                open_dataset(Path(data_dir).expanduser(), name)
        except UserError as error:
            messages.append(str(error))
    return messages


def status(study: Study, run: Run, out: Path) -> str:
    if result_file(study, run, out).exists():
        return "finished"
    return "started" if saved_steps(workdir_of(run, out)) else "waiting"


def check_all(runs: list[Run]) -> list[str]:
    """Refuses a config that cannot work, and returns `missing_datasets`."""
    for run in runs:
        check_config(run.config)
    return missing_datasets(runs)


def run_all(study: Study, runs: list[Run], out: Path) -> list[Run]:
    """Returns the runs that failed. One failure does not cost the others their turn."""
    if missing := check_all(runs):
        raise UserError("; ".join(missing))
    failed = []
    sharing: dict[str | None, list[Run]] = defaultdict(list)
    for run in distinct_runs(study):
        sharing[start_name(run.config)].append(run)
    for number, run in enumerate(runs, 1):
        print(f"Run {number} of {len(runs)}: {run.name}", file=sys.stderr)
        try:
            name = start_name(run.config)
            starts = out / "starts" / name if name and len(sharing[name]) > 1 else None
            _finish(study, run, out, starts)
            if starts and all(status(study, each, out) != "waiting" for each in sharing[name]):
                discard(starts)
        except Stopped:
            raise
        except Exception as error:
            expected = isinstance(error, UserError | OSError)
            print(f"audd: error: {error if expected else traceback.format_exc()}", file=sys.stderr)
            failed.append(run)
        # JAX keeps every run's programs mapped, until Linux refuses another and the process dies.
        jax.clear_caches()
    return failed


def _finish(study: Study, run: Run, out: Path, starts: Path | None) -> None:
    """A finished run needs no checkpoint, unless its test data or thresholds have changed since."""
    workdir, marker = workdir_of(run, out), result_file(study, run, out)
    planned = plan_run(run.config, workdir)
    record = planned.record
    if not marker.exists():
        with suppress(Collapsed):  # its last healthy checkpoint is scored, and its row says so
            if starts:
                train_from_start(planned, workdir, starts)
            else:
                train_as_planned(planned, workdir)
    data_dir = Path(record.config.data_dir)
    frames, _ = held_out_frames(workdir, read_record(workdir), None, study.split, data_dir)
    calibration = read_calibration(workdir)
    tested = {
        "tested": frames.summary(record.config.aus),
        "calibration": calibration and calibration.thresholds,
    }
    stored = json.loads(marker.read_bytes()) if marker.exists() else {}
    if all(stored.get(key) == value for key, value in tested.items()):
        print("It has already finished.", file=sys.stderr)
        return
    write_text(marker, json.dumps(evaluate(workdir, None, study.split, data_dir) | tested))

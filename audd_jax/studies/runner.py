"""Train and evaluate a study's runs, skipping what is done."""

import json
import sys
from pathlib import Path

from audd_jax.evaluation.evaluate import evaluate
from audd_jax.studies.grid import Run, Study
from audd_jax.training.loop import Stopped
from audd_jax.training.run import train
from audd_jax.training.validity import check_config
from audd_jax.workdir.checkpoints import has_checkpoints
from data_pipelines.atomic import write_text
from data_pipelines.errors import UserError
from data_pipelines.storage.dataset import open_dataset


def workdir_of(run: Run, out: Path) -> Path:
    return out / "runs" / run.name


def result_file(study: Study, run: Run, out: Path) -> Path:
    """Written last, so it marks a finished run. A user's own `audd eval` never touches it."""
    return workdir_of(run, out) / f"study-{study.split or 'test'}.json"


def distinct_runs(study: Study) -> list[Run]:
    return list({run.name: run for run in study.runs}.values())


def missing_datasets(runs: list[Run]) -> list[str]:
    """For each, the message that gives its `audd prepare` command."""
    needed = {
        (run.config.data_dir, run.config[role]) for run in runs for role in ("source", "target")
    }
    messages = []
    for data_dir, name in sorted(needed):
        try:
            if name:
                open_dataset(Path(data_dir), name)
        except UserError as error:
            messages.append(str(error))
    return messages


def status(study: Study, run: Run, out: Path) -> str:
    if result_file(study, run, out).exists():
        return "finished"
    return "started" if has_checkpoints(workdir_of(run, out)) else "waiting"


def run_all(study: Study, runs: list[Run], out: Path) -> list[Run]:
    """Returns the runs that failed. One failure does not cost the others their turn."""
    for run in runs:
        check_config(run.config)
    if missing := missing_datasets(runs):
        raise UserError("; ".join(missing))
    failed = []
    for number, run in enumerate(runs, 1):
        print(f"Run {number} of {len(runs)}: {run.name}", file=sys.stderr)
        workdir, marker = workdir_of(run, out), result_file(study, run, out)
        try:
            train(run.config, workdir)  # on a finished run, only checks that nothing has changed
            if not marker.exists():
                write_text(marker, json.dumps(evaluate(workdir, split=study.split)))
        except Stopped:
            raise
        except UserError as error:
            print(f"audd: error: {error}", file=sys.stderr)
            failed.append(run)
    return failed

"""Two runs on the same frames: is the difference in F1 more than the choice of subjects?"""

from pathlib import Path

from audd_jax import hosts
from audd_jax.evaluation.evaluate import (
    FORMAT_VERSION,
    Result,
    held_out_frames,
    per_au,
    unless_read_only,
    write_result,
)
from audd_jax.evaluation.predictions import Predictions, predict
from audd_jax.evaluation.resampling import difference_interval, difference_p_value, f1_and_mean
from audd_jax.protocol import Frames
from audd_jax.workdir.exported import open_model
from audd_jax.workdir.record import is_workdir
from data_pipelines.aus import au_name
from data_pipelines.errors import UserError


def compare(
    model_name: str | Path,
    against_name: str | Path,
    dataset_name: str | None = None,
    split: str | None = None,
    data_dir: Path | None = None,
) -> Result:
    """Compares on the frames that `evaluate(workdir)` scores, and stores the result there."""
    models = {Path(name): open_model(name) for name in (model_name, against_name)}
    workdir, against = Path(model_name), Path(against_name)
    record, other = models[workdir].record, models[against].record
    frames, split = held_out_frames(workdir, record, dataset_name, split, data_dir)
    name, data_dir = frames.dataset.name, frames.dataset.folder.parent
    try:
        other_frames, _ = held_out_frames(against, other, name, split, data_dir)
    except UserError as error:
        raise UserError(f"{against}: {error}") from error
    if reason := why_unpaired(frames, record.config.aus, other_frames, other.config.aus):
        raise UserError(
            f"{workdir} and {against} cannot be paired: {reason}. "
            "Compare runs with the same fold and AUs."
        )
    first, second = (
        predict(models[run], frames, split, reuse_from=run) for run in (workdir, against)
    )
    result = {"workdir": str(workdir), "against": str(against)} | paired(first, second)
    # The fingerprint keeps apart runs whose folders have one name, such as seed0.
    stem = f"{name}-{split}-{against.resolve().name}-{second.fingerprint[:8]}"
    if hosts.is_first() and is_workdir(workdir):
        with unless_read_only(workdir):
            write_result(workdir / "comparisons" / f"{stem}.json", result)
    return result


def why_unpaired(
    frames: Frames, aus: tuple[int, ...], other_frames: Frames, other_aus: tuple[int, ...]
) -> str | None:
    if unshared := sorted(set(aus) ^ set(other_aus)):
        return f"only one of them detects {' '.join(map(au_name, unshared))}"
    if frames.summary(aus) != other_frames.summary(aus):
        return "they are tested on different frames"
    return None


def paired(first: Predictions, second: Predictions) -> Result:
    """Returns first minus second, for predictions that `why_unpaired` has nothing against."""
    subjects, counts = first.by_subject()
    other_counts = second.by_subject()[1][:, [second.aus.index(au) for au in first.aus]]
    f1, other_f1 = f1_and_mean(counts.sum(axis=0)), f1_and_mean(other_counts.sum(axis=0))
    return {
        "format_version": FORMAT_VERSION,
        "dataset": first.frames.dataset.name,
        "split": first.split,
        "frames": len(first.frames),
        "subjects": len(subjects),
        "thresholds_are": first.thresholds.origin,
        "against_thresholds_are": second.thresholds.origin,
        **per_au("f1", first.names, f1),
        **per_au("against_f1", first.names, other_f1),
        **per_au("difference", first.names, f1 - other_f1),
        **per_au("difference_interval", first.names, difference_interval(counts, other_counts).T),
        **per_au("difference_p", first.names, difference_p_value(counts, other_counts)),
    }

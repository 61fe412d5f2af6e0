"""Align and store a listing's frames, resuming an interrupted run."""

import hashlib
import itertools
import re
from contextlib import closing, suppress
from pathlib import Path

import numpy as np

from data_pipelines.atomic import writing
from data_pipelines.aus import UNKNOWN, au_name
from data_pipelines.cores import usable_cores
from data_pipelines.errors import UserError
from data_pipelines.faces.geometry import ALIGNMENT, AS_GIVEN
from data_pipelines.importers.listing import Listing, some_of
from data_pipelines.preparation import shards
from data_pipelines.preparation.contact_sheet import CONTACT_SHEET_FILE, write_contact_sheet
from data_pipelines.preparation.cropping import Wanted, crop_all
from data_pipelines.preparation.pictures import loaders, recording_digests
from data_pipelines.preparation.shards import KEPT, Shard
from data_pipelines.preparation.summary import LEFT_OUT_FILE, reasons_text
from data_pipelines.preparation.workspace import (
    Workspace,
    open_workspace,
    refuse_if_in_use,
    sole_writer,
)
from data_pipelines.progress import progress_bar
from data_pipelines.spreadsheet import write_csv
from data_pipelines.storage import tfds_format
from data_pipelines.storage.dataset import PreparedDataset, is_prepared, open_dataset
from data_pipelines.storage.index import (
    ARRAYS_FILE,
    FORMAT_VERSION,
    SUMMARY_FILE,
    Index,
    Summary,
    write_index,
)


def prepare(
    listing: Listing,
    data_dir: Path,
    name: str,
    *,
    aligned: bool = False,
    workers: int | None = None,
    overwrite: bool = False,
) -> PreparedDataset:
    """Store `listing` as `data_dir/name`. Given the same input again, it does nothing."""
    if not re.fullmatch(r"\w[\w.+-]{0,99}", name):
        raise UserError(f"'{name}' can't name a dataset; use letters, digits, - and _")
    if aligned and any(frame.face for frame in listing.frames):
        raise UserError("--aligned takes each picture as one face; leave out --face, or its column")
    alignment = AS_GIVEN if aligned else ALIGNMENT
    fingerprint = _fingerprint(listing, alignment)
    with writing(data_dir / name), sole_writer(data_dir, name):
        if not _already_done(data_dir / name, fingerprint, overwrite):
            refuse_if_in_use(data_dir / name)
            workspace = open_workspace(data_dir, name, fingerprint)
            plan = shards.plan_shards(listing)
            outcomes = _write_shards(workspace, plan, listing, aligned, workers or usable_cores())
            _describe(workspace, plan, listing, outcomes, alignment)
            workspace.publish(data_dir / name)
    return open_dataset(data_dir, name)


def _fingerprint(listing: Listing, alignment: str) -> str:
    """Changes with anything that would change the result, the files' sizes and dates included."""
    settings = (FORMAT_VERSION, shards.FRAMES_PER_SHARD, alignment, listing.aus)
    digest = hashlib.sha256(repr(settings).encode() + listing.labels.tobytes())
    frames = progress_bar(listing.frames, "Checking files", unit="frame")
    for path, group in itertools.groupby(frames, lambda frame: frame.picture.path):
        with suppress(OSError):
            status = Path(path).stat()
            digest.update(repr((status.st_size, status.st_mtime_ns)).encode())
        for frame in group:
            # A frame that names no face keeps the fingerprint that stored datasets have.
            digest.update(repr(frame).replace(", face='')", ")").encode())
    return digest.hexdigest()[:16]


def _already_done(folder: Path, fingerprint: str, overwrite: bool) -> bool:
    if not folder.exists() or (folder.is_dir() and not any(folder.iterdir())):
        return False
    if not is_prepared(folder):
        # It may well be the raw download, so not even --overwrite touches it.
        raise UserError(
            f"{folder}: exists and is not a prepared dataset; choose another --data-dir or --name"
        )
    if overwrite:
        if added := [path.name for path in folder.iterdir() if not _is_ours(path.name)]:
            raise UserError(f"{folder}: replacing it would delete {some_of(added)}; move that away")
        return False
    if PreparedDataset(folder.name, folder).summary.fingerprint != fingerprint:
        raise UserError(
            f"{folder}: was prepared from other files or settings; add --overwrite to replace it, "
            "or choose another --name"
        )
    return True


def _is_ours(name: str) -> bool:
    ours = (SUMMARY_FILE, ARRAYS_FILE, LEFT_OUT_FILE, CONTACT_SHEET_FILE)
    return (
        name in ours
        or tfds_format.is_tfds_file(name)
        or name.startswith((".DS_Store", ".partial-"))
    )


def _write_shards(
    workspace: Workspace, plan: list[Shard], listing: Listing, aligned: bool, workers: int
) -> np.ndarray:
    """Write the shards that are not done yet, and give the OUTCOME of each row of the listing."""
    outcomes = np.zeros(len(listing.frames), shards.OUTCOME)
    remaining = []
    for shard in plan:
        if (earlier := workspace.outcomes(shard.name)) is None:
            remaining.append(shard)
        else:
            outcomes[shard.rows] = earlier
    to_do = sum(len(shard.rows) for shard in remaining)
    rows = [row for shard in remaining for row in shard.rows]
    labelled = (listing.labels != UNKNOWN).any(axis=1)
    loads = loaders(listing.frames[row].picture for row in rows)
    wanted = (
        Wanted(load, listing.frames[row], labelled[row])
        for load, row in zip(loads, rows, strict=True)
    )
    crops = crop_all(wanted, aligned=aligned, workers=min(workers, max(to_do, 1)))
    done = len(outcomes) - to_do
    title = "Resuming" if done else "Preparing"
    bar = progress_bar(
        crops, title, len(outcomes), initial=done, unit="frame", delay=1, mininterval=1, leave=True
    )
    with closing(crops), bar:
        results = iter(bar)
        for shard in remaining:
            shard_crops = itertools.islice(results, len(shard.rows))
            outcomes[shard.rows] = shards.write_shard(
                workspace.dataset, shard, listing, shard_crops
            )
            workspace.mark_done(shard.name, outcomes[shard.rows])
        next(results, None)  # lets the bar count the last frame
    return outcomes


def _describe(
    workspace: Workspace, plan: list[Shard], listing: Listing, outcomes: np.ndarray, alignment: str
) -> None:
    """Write all that goes beside the shards."""
    folder, kept = workspace.dataset, outcomes["reason"] == KEPT
    left_out = shards.left_out_table(listing, outcomes)
    if not kept.any():
        workspace.discard()
        raise UserError(
            f"no frame could be kept ({reasons_text(left_out)}); check the files, starting with "
            f"{left_out.path[0]}"
        )
    plan = shards.drop_empty_splits(folder, plan, kept)
    places = outcomes["place"][kept]
    places[:, 0] = np.searchsorted([shard.number for shard in plan], places[:, 0])
    shard_lengths: dict[str, list[int]] = {}
    for shard in plan:
        shard_lengths.setdefault(shard.split, []).append(int(kept[shard.rows].sum()))
    tfds_format.write_metadata(folder, listing.aus, shard_lengths)
    summary = Summary(
        aus=list(listing.aus),
        alignment=alignment,
        shards={shard.name: (folder / shard.name).stat().st_size for shard in plan},
        fingerprint=workspace.fingerprint,
        frames_with_several_faces=int(outcomes["several_faces"].sum()),
        notes=listing.notes,
        published_rates={au_name(au): rate for au, rate in listing.published_rates.items()},
        published_split=listing.published_split,
    )
    frames = shards.kept_table(listing, outcomes)
    recordings = recording_digests([listing.frames[row].picture for row in np.flatnonzero(kept)])
    index = Index(summary, frames, listing.labels[kept], places, left_out, recordings)
    write_index(folder, index)
    write_csv(left_out, folder / LEFT_OUT_FILE)
    write_contact_sheet(PreparedDataset(folder.name, folder), folder / CONTACT_SHEET_FILE)

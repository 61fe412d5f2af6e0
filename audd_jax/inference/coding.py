"""Code files into tables and overlays, going on past a broken one and after an interruption."""

import os
import shutil
import traceback
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing, suppress
from pathlib import Path

import numpy as np
from tqdm import tqdm

from audd_jax.inference import note as notes
from audd_jax.inference.cast import Who
from audd_jax.inference.inputs import Input
from audd_jax.inference.note import Note, note_path, read_note, why_outdated
from audd_jax.inference.predictor import Outcome, Predictor
from audd_jax.inference.table import Table, write_tables
from audd_jax.inference.tasks import Task, claim, parts_folder
from audd_jax.inference.visibility import HIDES
from data_pipelines.atomic import CannotWrite, scratch_folder, writing
from data_pipelines.errors import UserError, escaped
from data_pipelines.importers.listing import some_of
from data_pipelines.progress import progress_bar, say


class Coding:
    """One `audd predict`. With an `out`, its caller holds that file's claim.

    Without an `out_dir`, the tasks' tables are only parts of `out`, which no other command sees.
    """

    def __init__(
        self,
        predictor: Predictor,
        tasks: list[Task],
        out: Path | None,
        out_dir: Path | None,
        settings: Note,
        overwrite: bool,
    ) -> None:
        self._predictor, self._tasks, self._out = predictor, tasks, out
        self._settings, self._overwrite = settings, overwrite
        self._shared, self._folder = out_dir is not None, out_dir or parts_folder(out or Path())
        self._is_repeat = False  # the same command has written `out` before
        self._counts: dict[Task, dict[str, int]] = {}  # of each task that has a table
        self._failed: dict[str, str] = {}

    def run(self) -> list[str]:
        """Returns the names of the inputs that failed. If none gave a row, no table is written."""
        if self._out and self._is_complete(self._out):
            print(f"{self._out} is complete already.")
            self._remove_parts()
            return []
        for task in progress_bar(self._tasks, "Checking", unit="file"):
            self._check(task)
        elsewhere = self._code(self._tasks, wait=False)
        if self._out:
            for task in elsewhere:  # one at a time, so that nothing is held while waiting
                say(f"Waiting for another job to finish {escaped(task.source.name)}.")
                self._code([task], wait=True)
            self._join(self._out)
        elif elsewhere:
            print(f"Left to other jobs: {some_of([task.source.name for task in elsewhere])}.")
        self._report()
        return list(self._failed)

    def _wanted(self, stamp: str) -> Note:
        return self._settings | {"inputs_sha256": stamp}

    def _whole(self) -> Note:
        """Returns what the note of the joined table says, apart from its results."""
        overlays = [task.overlay_name for task in self._tasks if task.overlay_name]
        stamp = notes.text_sha256(task.stamp for task in self._tasks)
        return self._wanted(stamp) | {"overlay": notes.text_sha256(overlays) if overlays else None}

    def _is_complete(self, out: Path) -> bool:
        if self._overwrite:
            return False
        note, wanted = read_note(out), self._whole()
        if note is None and note_path(out).exists() and not out.exists():
            raise _refusal(note_path(out))
        if not out.exists():
            return False
        if note is None or (why := why_outdated(out, note, wanted)):
            raise _refusal(out, why if note else None)
        self._is_repeat = note["overlay"] == wanted["overlay"]
        drawn = all(task.overlay.exists() for task in self._tasks if task.overlay)
        return drawn and not note["errors"] and (self._is_repeat or not wanted["overlay"])

    def _check(self, task: Task) -> Note | None:
        """Returns the task's note if its table is up to date. Refuses to replace others' work."""
        # Asked before the note is read, since another job writes that first.
        has_table, has_note = task.table.exists(), note_path(task.table).exists()
        has_overlay = task.overlay is not None and task.overlay.exists()
        note, wanted = read_note(task.table), self._wanted(task.stamp)
        why = why_outdated(task.table, note, wanted)
        if not self._overwrite:
            if (
                why
                and has_table
                and (self._shared or (note and notes.other_settings(note, wanted)))
            ):
                raise _refusal(task.table, why)
            if has_note and note is None and self._shared:
                raise _refusal(note_path(task.table))
            if has_overlay and not (self._is_repeat or task.owns_overlay(note)):
                raise _refusal(task.overlay)
        if why or note is None:
            return None
        return None if note["errors"] and (self._overwrite or note.get("retry")) else note

    def _code(self, tasks: list[Task], *, wait: bool) -> list[Task]:
        """Returns the tasks that other jobs hold. Each is claimed only when its turn comes."""
        elsewhere: list[Task] = []
        held: dict[Input, tuple[Task, ExitStack]] = {}
        earlier = 0

        def release() -> None:
            for _, its_claim in held.values():
                its_claim.close()

        def to_code(bar: tqdm) -> Iterator[Input]:
            nonlocal earlier
            for task in tasks:
                with ExitStack() as stack:
                    if not stack.enter_context(claim(task.table, wait=wait)):
                        elsewhere.append(task)
                    elif note := self._check(task):
                        earlier += 1
                        self._finish(task, note)
                    else:
                        if task.table.exists() and not self._overwrite:
                            say(f"Coding {escaped(task.source.name)} again: it has changed.")
                        held[task.source] = task, stack.pop_all()
                        yield task.source
                        continue
                bar.update()

        who, aligned = (
            Who.of(self._settings["face"], self._settings["people"]),
            self._settings["aligned"],
        )
        with (
            writing(self._out or self._folder),
            progress_bar(None, "", len(tasks), unit="file", disable=len(tasks) < 2) as bar,
            ExitStack() as claims,
            closing(self._predictor.outcomes(to_code(bar), who, aligned, self._folder)) as outcomes,
        ):
            claims.callback(release)
            for outcome in outcomes:
                task, its_claim = held.pop(outcome.input)
                with its_claim:
                    self._store(task, outcome)
                bar.update()
        if earlier and not wait:
            print(f"Coded earlier, and kept: {earlier:,} of {len(tasks):,} files.")
        return elsewhere

    def _store(self, task: Task, outcome: Outcome) -> None:
        source, error = task.source, outcome.error
        if error and not outcome.last_frame:
            self._fail(source.name, _explain(source, error))
            return
        counts: Counter[str] = Counter()
        with writing(task.table), scratch_folder(task.table.parent, task.table) as scratch:
            write_tables(_counted(outcome.tables, counts), scratch / "table")
            note = self._wanted(task.stamp) | {"counts": dict(counts), "errors": {}}
            if error:
                kept = f" (frames 1 to {outcome.last_frame} are coded)"
                note["errors"] = {source.name: _explain(source, error) + kept}
                note["retry"] = not isinstance(error, UserError)  # the file may not be at fault
            note |= {"overlay": task.overlay_name, "drawn": False}
            note = notes.publish(note, task.table, scratch, scratch / "table")
        self._finish(task, note)
        if source.is_video and len(self._tasks) > 1:
            say(
                f"Coded {escaped(source.name)}. Frames: {counts['frames']:,}. "
                f"face_ids: {counts['face_ids']:,}."
            )

    def _finish(self, task: Task, note: Note) -> None:
        """Reports on an input whose table is done, and draws its overlay if that is not."""
        source, counts = task.source, Counter[str](note["counts"])
        self._counts[task] = note["counts"]
        for message in note["errors"].values():
            self._fail(source.name, message)
        if counts["damaged"]:
            say(
                f"audd: warning: {escaped(source.name)}: {counts['damaged']:,} frames are damaged, "
                f"the first at frame {counts['first_damaged']}, and their AUs are left empty; copy "
                "it again"
            )
        if 0 < counts["face_ids"] < (people := self._settings["people"] or 0):
            say(
                f"audd: warning: {escaped(source.name)}: shows {counts['face_ids']} of the "
                f"{people} people, so a face_id does not tell their side; check who is who"
            )
        if not task.overlay or (
            task.owns_overlay(note) and note["drawn"] and task.overlay.exists()
        ):
            return
        from audd_jax.inference.overlay import write_overlay  # brings pandas, which is slow to load

        def record(*, drawn: bool) -> None:
            with writing(task.table), scratch_folder(task.table.parent, task.table) as scratch:
                marks = {"overlay": task.overlay_name, "drawn": drawn}
                notes.publish(note | marks, task.table, scratch)

        if note["drawn"] or not task.owns_overlay(note):
            record(drawn=False)
        try:
            write_overlay(source, task.table, note["thresholds"], task.overlay)
        except CannotWrite:
            raise
        except Exception as error:  # a picture must not cost the table
            self._fail(
                source.name, f"{_explain(source, error)} (in its overlay; its rows are kept)"
            )
        else:
            record(drawn=True)

    def _fail(self, name: str, message: str) -> None:
        self._failed[name] = message
        say(f"audd: error: {message}")

    def _totals(self) -> Counter[str]:
        totals: Counter[str] = Counter()
        for counts in self._counts.values():
            totals.update(counts)
        del totals["first_damaged"]
        return totals

    def _join(self, out: Path) -> None:
        if not self._counts:
            self._remove_parts()
            raise UserError(f"no input could be read, so {out} was not written")
        with writing(out), scratch_folder(out.parent, out) as scratch:
            with (scratch / "table").open("wb") as whole:
                for task in filter(self._counts.__contains__, self._tasks):
                    with task.table.open("rb") as part:
                        header = part.readline()
                        whole.write(b"" if whole.tell() else header)
                        shutil.copyfileobj(part, whole)
                whole.flush()
                os.fsync(whole.fileno())  # the parts are about to go
            if not self._overwrite:  # hours may have passed
                self._is_complete(out)
            results = {"counts": dict(self._totals()), "errors": self._failed}
            notes.publish(self._whole() | results, out, scratch, scratch / "table")
        if not self._failed:
            self._remove_parts()
        elif not self._shared:
            say(
                f"{self._folder} is kept, so that after mending the inputs that failed, the "
                "same command with --overwrite codes only those. Otherwise delete it."
            )

    def _remove_parts(self) -> None:
        """Parts of inputs that this command does not name stay, for the command that did."""
        if self._shared:
            return
        for task in self._tasks:
            task.table.unlink(missing_ok=True)
            note_path(task.table).unlink(missing_ok=True)
        with suppress(OSError):
            self._folder.rmdir()
        if self._folder.exists():
            say(f"{self._folder} holds tables of other inputs. Delete it if they can go.")

    def _report(self) -> None:
        totals = self._totals()
        whole = sum(task.source.name not in self._failed for task in self._counts)
        print(
            f"Wrote {self._out or self._folder}. Files: {whole:,} of {len(self._tasks):,}. "
            f"Frames: {totals['frames']:,} ({totals['empty']:,} with no face). "
            f"Faces: {totals['faces']:,} ({totals['flagged']:,} profile or tiny, "
            f"{totals['hidden']:,} covered or turned)."
        )


def _counted(tables: Iterable[Table], counts: Counter[str]) -> Iterator[Table]:
    """Passes an input's tables on, and adds up in `counts` what they hold."""
    face_ids: set[float] = set()
    for table in tables:
        frames, found = table.column("frame"), table.column("success") == 1
        damaged = set(frames[table.column("damaged") == 1].tolist())
        if damaged and not counts["damaged"]:
            counts["first_damaged"] = int(min(damaged))
        counts.update(
            frames=len(set(frames.tolist())),
            empty=int((~found).sum()),
            damaged=len(damaged),
            faces=int(found.sum()),
            flagged=_rows_with_any(table, ["profile", "tiny"]),
            hidden=_rows_with_any(table, HIDES),
        )
        face_ids.update(table.column("face_id")[found].tolist())
        counts["face_ids"] = len(face_ids)
        yield table


def _rows_with_any(table: Table, flags: Iterable[str]) -> int:
    return int(np.any([table.column(flag) == 1 for flag in flags], axis=0).sum())


def _refusal(path: Path | None, why: str | None = None) -> UserError:
    return UserError(f"{path}: {why or 'exists already'}; add --overwrite or write elsewhere")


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

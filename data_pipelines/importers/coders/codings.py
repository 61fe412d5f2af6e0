"""Gather the marks of many files into one coding for each person and video."""

import itertools
import math
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple

import numpy as np

from data_pipelines.aus import HIDDEN_BY, INTENSITIES, UNKNOWN, au_name
from data_pipelines.errors import UserError
from data_pipelines.importers.coders import elan
from data_pipelines.importers.coders.facs import CODED, NEUTRAL, Mark
from data_pipelines.importers.coders.people import Who, read_people
from data_pipelines.importers.coders.reading import Reading, Videos
from data_pipelines.importers.coders.sheets import read_sheet
from data_pipelines.importers.listing import some_of
from data_pipelines.importers.names import as_path, short_names
from data_pipelines.importers.tables import TABLE_SUFFIXES
from data_pipelines.media.kinds import as_on_disk, files_under
from data_pipelines.progress import progress_bar
from data_pipelines.storage.index import person

_ROUNDING = 1e-3  # coders' tools keep whole milliseconds
_OUR_PERSON = re.compile(r"face ([0-9]+)")  # as `audd summarise` names people


class Rules(NamedTuple):
    """How to read the marks. The fields are the options of the same names."""

    coded: str | None = None
    aus: tuple[int, ...] = ()
    min_intensity: float | None = None
    only: Sequence[str] = ()
    who: Path | None = None


@dataclass(frozen=True)
class Coding:
    video: str
    who: Who
    marks: list[Mark]
    coded: list[tuple[float, float]]  # the stretches in which an AU that is not marked is absent
    aus: frozenset[int]  # those that the coder looked for
    min_intensity: float

    def labels(self, seconds: np.ndarray, aus: Sequence[int]) -> np.ndarray:
        """Returns [frames, aus] for the frames that begin at these rising times."""
        times = seconds + _ROUNDING
        labels = np.full((len(times), len(aus)), UNKNOWN, np.int8)
        for start, end in self.coded:
            labels[slice(*np.searchsorted(times, (start, end)))] = 0
        for mark in sorted(self.marks, key=self._precedence):
            hidden = HIDDEN_BY.get(mark.code.au)
            columns = [k for k, au in enumerate(aus) if au in (hidden or [mark.code.au])]
            frames = slice(*np.searchsorted(times, (mark.start, mark.end)))
            labels[frames, columns] = UNKNOWN if hidden else self._label(mark)
        labels[:, [au not in self.aus for au in aus]] = UNKNOWN
        return labels

    def _label(self, mark: Mark) -> int:
        if (intensity := mark.code.intensity) is None:
            return 1
        return UNKNOWN if intensity == UNKNOWN else int(intensity >= self.min_intensity)

    def _precedence(self, mark: Mark) -> float:
        """The later one wins: a grade over a bare mark, the stronger side, and doubt over all."""
        if mark.code.au in HIDDEN_BY or mark.code.intensity == UNKNOWN:
            return math.inf
        return -1 if mark.code.intensity is None else mark.code.intensity


def coders_files(sources: Sequence[Path], apart_from: Path | None = None) -> list[Path]:
    """Returns the files named, and the ELAN files and tables under the folders named."""
    files: dict[Path, Path] = {}
    for source in map(as_on_disk, sources):
        found = [source]
        if source.is_dir():
            found = [path for path in files_under(source) if _may_hold_codes(path)]
            if not found:
                raise UserError(f"{source}: holds no .eaf file and no table; name another folder")
        files |= {path.resolve(): path for path in found}
    return [path for real, path in files.items() if not apart_from or real != apart_from.resolve()]


def _may_hold_codes(path: Path) -> bool:
    is_lock = path.name.startswith("~$")  # Excel keeps one beside an open workbook
    return path.suffix.lower() in {elan.SUFFIX, *TABLE_SUFFIXES} and not is_lock


def read_codings(
    files: Sequence[Path], videos: Videos, rules: Rules
) -> tuple[list[Coding], list[str]]:
    """Returns the codings, and notes on what was assumed or passed over."""
    reading = Reading(videos)
    for path in progress_bar(files, "Reading codes", unit="file"):
        (elan.read_elan if path.suffix.lower() == elan.SUFFIX else read_sheet)(path, reading)
    gathered = _by_video_and_person(reading.marks, rules.only)
    people, short = read_people(rules.who, gathered) if rules.who else {}, short_names(gathered)
    chosen, left_out = [], []
    for video, marks_by_person in gathered.items():
        named = _named(short[video], marks_by_person, people.get(video))
        chosen += [(video, who, marks_by_person[name]) for name, who in named.items()]
        left_out += [
            f"{name} in {video}" if name else video for name in marks_by_person.keys() - named
        ]
    everything = [mark for _, _, marks in chosen for mark in marks]
    aus = frozenset(rules.aus) or _aus_of(everything)
    notes = {
        "Not FACS codes, so passed over": reading.not_facs,
        "Coded as points in time, which give no labels there": reading.points,
        "Coded, but not among the videos": reading.missing,
        f"Coded, but not in {rules.who}": sorted(left_out),
    }
    said = [f"{title}: {some_of(list(names))}." for title, names in notes.items() if names]
    if not chosen or not aus:
        wanted = f" for --only {' '.join(rules.only)}" if rules.only else ""
        raise UserError(
            f"{some_of(list(map(str, files)))}: no codes like AU12 or R12B to use{wanted}. "
            + " ".join(said)
        )
    graded = any((mark.code.intensity or 0) > 0 for mark in everything)
    if rules.min_intensity and not graded:
        raise UserError(f"{everything[0].file}: no code has an intensity; drop --min-intensity")
    least = rules.min_intensity or 1
    codings = []
    for video, who, marks in progress_bar(chosen, "Timing videos", unit="video"):
        _refuse_two_codings(marks)
        _refuse_past_the_end(marks, videos.length(video))
        # Where each AU has a tier, a missing tier is an AU that nobody looked for.
        has_tiers = any(mark.start == mark.end for mark in marks)
        own = _aus_of(marks) & aus if has_tiers and not rules.aus else aus
        codings.append(Coding(video, who, marks, _coded(marks, rules.coded), own, least))
    strength = f", from intensity {INTENSITIES[math.ceil(least) - 1]}" if graded else ""
    said.append(
        f"The coder looked for {' '.join(map(au_name, sorted(aus)))}. Each is present where it is "
        f"marked on either side{strength}, and absent in the rest of the coded time."
    )
    return codings, said


def _aus_of(marks: list[Mark]) -> frozenset[int]:
    return frozenset(mark.code.au for mark in marks) - {CODED, NEUTRAL, *HIDDEN_BY}


def _by_video_and_person(
    marks: list[Mark], only: Sequence[str]
) -> dict[str, dict[str, list[Mark]]]:
    """A `coded` or `unscorable` that names nobody holds for everyone in its file and video."""
    found: dict[str, dict[str, list[Mark]]] = defaultdict(lambda: defaultdict(list))
    for_all = defaultdict(list)
    spellings: dict[str, str] = {}
    for mark in marks:
        names = [person(name) for name in (mark.person, mark.coder, mark.tier)]
        if mark.code.au in (CODED, *HIDDEN_BY) and not mark.person:
            for_all[mark.video, mark.file].append(mark)
        elif all(any(fnmatchcase(name, person(wanted)) for name in names) for wanted in only):
            found[mark.video][spellings.setdefault(names[0], mark.person)].append(mark)
    if not only:  # a stretch that was coded, and in which nothing happened
        for video in {video for video, _ in for_all} - found.keys():
            found[video][""] = [
                mark for (other, _), shared in for_all.items() if other == video for mark in shared
            ]
    for video, people in found.items():
        for name, own in list(people.items()):
            sources = {(mark.file, mark.coder) for mark in own}
            own += [
                mark
                for file in sorted({file for file, _ in sources})
                for mark in for_all.get((video, file), [])
                if not mark.coder or (file, mark.coder) in sources
            ]
            # A template that nobody filled in, or nothing but points in time.
            if all(mark.end in (mark.start, math.inf) for mark in own):
                del people[name]
    return dict(sorted(found.items()))


def _named(video: str, marks: dict[str, list[Mark]], listed: list[Who] | None) -> dict[str, Who]:
    """Returns who each of the coder's names is. With a `--who` table, only those in it."""
    named = {name: Who() for name in marks} if listed is None else {}
    for who in listed or []:
        same = [name for name in marks if person(name) == person(who.coded_as or who.subject)]
        if not same and (who.coded_as or len(marks) > 1 or len(listed or []) > 1):
            if (len(listed or []) > 1 and who.coded_as) or not marks:
                continue  # in view, but not coded
            raise UserError(
                f"{who.place}: the codes of {video} are for {_names(marks)}; write which of them "
                "this is in a coded_as column"
            )
        for name in same or marks:
            if named.setdefault(name, who) is not who:
                raise UserError(f"{who.place}: the same person as {named[name].place}; keep one")
    for name, who in named.items():
        ours = _OUR_PERSON.fullmatch(name)
        stem = str(as_path(video).with_suffix(""))
        subject = f"{stem} {name}".strip() if ours or not name else name
        face = who.face or (ours[1] if ours else "")
        named[name] = who._replace(subject=who.subject or subject, face=face)
    if len(named) > 1 and len({who.face for who in named.values()} - {""}) < len(named):
        raise UserError(
            f"{next(iter(marks.values()))[0].file}: codes {_names(named)} in {video}; choose one "
            "with --only NAME, or give each a face in a --who table"
        )
    return named


def _names(people: Sequence[str] | dict[str, Who] | dict[str, list[Mark]]) -> str:
    return some_of([f"'{name}'" if name else "someone unnamed" for name in people])


def _coded(marks: list[Mark], rule: str | None) -> list[tuple[float, float]]:
    if stated := [(mark.start, mark.end) for mark in marks if mark.code.au == CODED]:
        return stated
    # A mark that says only "can't be seen" or "unsure" is no sign that the rest was looked at.
    stretches = [
        (mark.start, mark.end)
        for mark in marks
        if mark.start < mark.end and mark.code.intensity != UNKNOWN
    ]
    if rule == "all":
        return [(0, math.inf)]
    if rule == "span" and stretches:
        return [(min(start for start, _ in stretches), max(end for _, end in stretches))]
    if rule or any(mark.code.au == NEUTRAL for mark in marks):
        return stretches
    raise UserError(
        f"{marks[0].file}: does not say which part of {marks[0].video} was coded; add an interval "
        "'coded', or pass --coded all (the whole video), span (first mark to last) or marks "
        "(only inside the marks)"
    )


def _refuse_two_codings(marks: list[Mark]) -> None:
    """Two coders' marks would be joined into what neither saw, and so would two people's."""
    for earlier, later in _overlapping(marks):
        if (earlier.file, earlier.coder, earlier.tier) != (later.file, later.coder, later.tier):
            raise UserError(
                f"{later.place}: {au_name(later.code.au)} is also marked then in {earlier.place}; "
                "give one coding at a time, or choose a coder, observation or tier with --only"
            )


def _overlapping(marks: list[Mark]) -> Iterator[tuple[Mark, Mark]]:
    aus = _aus_of(marks)
    timed = [mark for mark in marks if mark.code.au in aus and mark.start < mark.end < math.inf]
    timed.sort(key=lambda mark: (mark.code[:2], mark.start))
    for _, (longest, *rest) in itertools.groupby(timed, lambda mark: mark.code[:2]):
        for mark in rest:
            if mark.start < longest.end:
                yield longest, mark
            longest = max(longest, mark, key=lambda each: each.end)


def _refuse_past_the_end(marks: list[Mark], length: float) -> None:
    if (last := max(marks, key=lambda mark: mark.start)).start > length:
        raise UserError(
            f"{last.place}: starts at {last.start:g} s, but {last.video} ends at {length:g} s; "
            "check that it is the right video, and that times are in seconds"
        )

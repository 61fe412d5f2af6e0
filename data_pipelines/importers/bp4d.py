"""BP4D, as the full release or as the FERA 2015 package."""

import functools
from collections.abc import Iterable
from pathlib import Path

from data_pipelines.errors import UserError
from data_pipelines.importers.bp4d_images import Images, find_images, offset_note, picture_of
from data_pipelines.importers.bp4d_labels import read_codings
from data_pipelines.importers.listing import Listing
from data_pipelines.importers.sequences import join, require_folder

REASONS = {
    -1: "folders hold an image 0, as in the full release",
    0: "folders start at 1 or hold only the coded frames, as in the FERA 2015 package",
}
ASK = "pass --frame-offset -1 if label 1 belongs to image 0, or --frame-offset 0 if to image 1"


def list_frames(raw_dir: Path, frame_offset: int | None = None) -> Listing:
    raw_dir = require_folder(raw_dir)
    codings = read_codings(raw_dir, "BP4D")
    images = find_images(raw_dir, codings, REASONS if frame_offset is None else [frame_offset])
    if frame_offset is None:
        frame_offset = _decide_offset(images.values(), raw_dir)
        note = offset_note(frame_offset, REASONS[frame_offset])
    else:
        note = offset_note(frame_offset, "set by --frame-offset")
    pictures = functools.partial(picture_of, images, raw_dir, frame_offset)
    return join("BP4D", codings, pictures, [note])


def _decide_offset(sequences: Iterable[Images], raw_dir: Path) -> int:
    """One choice for the whole download. A folder that shows neither sign has no say."""
    witnesses: dict[int, Path] = {}
    for images in sequences:
        if images.first == 0:
            witnesses.setdefault(-1, images.folder)
        elif images.first == 1 or images.only_coded:
            witnesses.setdefault(0, images.folder)
    if not witnesses:
        raise UserError(f"{raw_dir}: can't tell whether images count from 0 or from 1; {ASK}")
    if len(witnesses) > 1:
        raise UserError(f"{witnesses[-1]} counts images from 0 and {witnesses[0]} from 1; {ASK}")
    return next(iter(witnesses))

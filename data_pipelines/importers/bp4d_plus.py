"""BP4D+, read from its zips in place or from unpacked folders."""

import functools
from pathlib import Path

from data_pipelines.importers.bp4d_images import find_images, offset_note, picture_of
from data_pipelines.importers.bp4d_labels import read_codings
from data_pipelines.importers.listing import Listing
from data_pipelines.importers.sequences import join, require_folder

SHIPPED_OFFSET = -1


def list_frames(raw_dir: Path, frame_offset: int = SHIPPED_OFFSET) -> Listing:
    raw_dir = require_folder(raw_dir)
    codings = read_codings(raw_dir, "BP4D+")
    images = find_images(raw_dir, codings, [frame_offset])
    shipped = frame_offset == SHIPPED_OFFSET
    note = offset_note(frame_offset, "BP4D+ counts from 0" if shipped else "set by --frame-offset")
    pictures = functools.partial(picture_of, images, raw_dir, frame_offset)
    return join("BP4D+", codings, pictures, [note])

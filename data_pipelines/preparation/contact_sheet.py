"""One picture of crops from across a dataset, each with its labels, to check both by eye."""

import io
import textwrap
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from data_pipelines.atomic import atomic_path
from data_pipelines.aus import UNKNOWN
from data_pipelines.storage.dataset import PreparedDataset

CONTACT_SHEET_FILE = "contact_sheet.jpg"
COLUMNS, ROWS = 8, 5
TILE, CAPTION, GAP = 160, 46, 4


def write_contact_sheet(dataset: PreparedDataset, path: Path) -> None:
    count = min(COLUMNS * ROWS, len(dataset.frames))
    # One from each stretch, at random within it: even steps could fall in time with the sequences.
    random = np.random.default_rng(0)
    rows = [random.choice(part) for part in np.array_split(np.arange(len(dataset.frames)), count)]
    width, height = TILE + GAP, TILE + CAPTION + GAP
    size = (min(count, COLUMNS) * width + GAP, -(-count // COLUMNS) * height + GAP)
    sheet = Image.new("RGB", size, "white")
    for position, row in enumerate(rows):
        down, across = divmod(position, COLUMNS)
        sheet.paste(_tile(dataset, int(row)), (GAP + across * width, GAP + down * height))
    with atomic_path(path) as partial:
        sheet.save(partial, quality=90)


def _tile(dataset: PreparedDataset, row: int) -> Image.Image:
    tile = Image.new("RGB", (TILE, TILE + CAPTION), "white")
    tile.paste(Image.open(io.BytesIO(dataset.jpeg(row))).resize((TILE, TILE)))
    frame = dataset.frames.iloc[row]
    name = (
        frame.sequence if frame.subject in frame.sequence else f"{frame.subject}/{frame.sequence}"
    )
    draw, font = ImageDraw.Draw(tile), ImageFont.load_default(12)
    title = f"{name} #{frame.frame}"[-60:]
    while font.getlength(title) > TILE:  # the end of a path says more than its start
        title = "..." + title[4:]
    draw.text((0, TILE + 2), title, "black", font)
    present = textwrap.fill(_present_aus(dataset.aus, dataset.labels[row]), 28, max_lines=2)
    draw.multiline_text((0, TILE + 16), present, "darkred", font, spacing=2)
    return tile


def _present_aus(aus: tuple[int, ...], labels: np.ndarray) -> str:
    if (labels == UNKNOWN).all():
        return "unlabelled"
    present = [str(au) for au, label in zip(aus, labels, strict=True) if label == 1]
    return f"AU {', '.join(present)}" if present else "no AU present"

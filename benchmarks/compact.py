"""Prepared datasets at about 1 kB a face, to carry to a rented GPU.

python -m benchmarks.compact pack DATA_DIR FILE NAME...
python -m benchmarks.compact unpack FILE DATA_DIR

Crops keep only the size that a model reads, as AVIF, and landmarks their principal components.
The copies serve training and evaluation, but TFDS cannot read them.
"""

import argparse
import io
import zipfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
from PIL import Image
from tqdm import tqdm

from data_pipelines.faces.geometry import CROP_SIZE
from data_pipelines.storage import tfrecord
from data_pipelines.storage.crops import decode_crop, encode_crop
from data_pipelines.storage.dataset import open_dataset
from data_pipelines.storage.index import ARRAYS_FILE, SUMMARY_FILE, read_index, write_index

_SHEET = 32  # crops along each side of one picture
_COMPONENTS = 64


def pack(data_dir: Path, file: Path, names: list[str], side: int, quality: int) -> None:
    datasets = [open_dataset(data_dir, name) for name in names]
    unique = {
        digest: (dataset, row)
        for dataset in datasets
        for row, digest in enumerate(dataset.frames["digest"])
    }
    faces = list(unique.values())
    points = np.stack([dataset.landmarks(row).ravel() for dataset, row in faces])
    basis = np.linalg.eigh(np.cov(points.T))[1][:, -_COMPONENTS:]
    with zipfile.ZipFile(file, "x", zipfile.ZIP_DEFLATED) as archive:
        for dataset in datasets:
            for name in (SUMMARY_FILE, ARRAYS_FILE):
                archive.write(dataset.folder / name, f"{dataset.name}/{name}")
        with archive.open("faces.npz", "w") as arrays:
            weights = np.rint((points - points.mean(axis=0)) @ basis * 2).astype(np.int16).T.copy()
            digests = np.array(list(unique), np.uint64)
            np.savez(arrays, digests, points.mean(axis=0), np.float16(basis / 2), weights)
        for first in tqdm(range(0, len(faces), _SHEET**2), "packing", unit="sheet"):
            crops = np.zeros((_SHEET**2, side, side, 3), np.uint8)
            for cell, (dataset, row) in enumerate(faces[first : first + _SHEET**2]):
                crops[cell] = decode_crop(dataset.jpeg(row), side)
            sheet = crops.reshape(_SHEET, _SHEET, side, -1).swapaxes(1, 2)
            picture, encoded = Image.fromarray(sheet.reshape(_SHEET * side, -1, 3)), io.BytesIO()
            picture.save(encoded, "AVIF", quality=quality, speed=8)
            archive.writestr(f"{first}.avif", encoded.getvalue())


def unpack(file: Path, data_dir: Path) -> None:
    with zipfile.ZipFile(file) as archive, ThreadPoolExecutor() as threads:
        digests, mean, basis, weights = np.load(archive.open("faces.npz")).values()
        sheets = [archive.read(f"{first}.avif") for first in range(0, len(digests), _SHEET**2)]
        jpegs = [jpeg for crops in threads.map(_enlarged, sheets) for jpeg in crops]
        indices = [name for name in archive.namelist() if "/" in name]
        for name in (names := {name.partition("/")[0] for name in indices}):
            (data_dir / name).mkdir(parents=True)
        archive.extractall(data_dir, indices)
    points = (mean + weights.T @ basis.T.astype(np.float32)).astype("<f4")
    faces = {digest: face for face, digest in enumerate(digests.tolist())}
    for name in names:
        index, places, start = read_index(data_dir / name), [], tfrecord.HEADER_BYTES
        with (data_dir / name / "crops").open("wb") as shard:
            for face in map(faces.get, index.frames["digest"].tolist()):
                record, length = tfrecord.framed(jpegs[face] + points[face].data), len(jpegs[face])
                places.append((0, shard.tell(), len(record), start, length, start + length))
                shard.write(record)
            summary = replace(index.summary, shards={"crops": shard.tell()})
        write_index(data_dir / name, replace(index, summary=summary, places=np.array(places)))


def _enlarged(avif: bytes) -> list[bytes]:
    """Returns a sheet's crops at full size, such that shrinking gives the small ones again."""
    sheet = np.asarray(Image.open(io.BytesIO(avif)).convert("RGB"))
    side = len(sheet) // _SHEET

    def grown(crop: np.ndarray) -> np.ndarray:
        return cv2.resize(crop, (CROP_SIZE, CROP_SIZE), interpolation=cv2.INTER_LANCZOS4)

    def enlarged(crop: np.ndarray) -> bytes:
        lost = crop - np.float32(decode_crop(encode_crop(grown(crop)), side))
        return encode_crop(np.uint8(np.clip(grown(crop + 1.3 * lost) + 0.5, 0, 255)))

    crops = sheet.reshape(_SHEET, side, _SHEET, -1).swapaxes(1, 2).reshape(-1, side, side, 3)
    return list(map(enlarged, crops))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("action", choices=["pack", "unpack"])
    parser.add_argument("source", type=Path)
    parser.add_argument("destination", type=Path)
    parser.add_argument("names", nargs="*")
    parser.add_argument("--side", type=int, default=74, help="74 for small, 128 for builtin")
    parser.add_argument("--quality", type=int, default=75)
    args = parser.parse_args()
    if args.action == "pack":
        pack(args.source, args.destination, args.names, args.side, args.quality)
    else:
        unpack(args.source, args.destination)


if __name__ == "__main__":
    main()

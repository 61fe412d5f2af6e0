"""The input pipeline beside torchvision's, on the same JPEGs: python -m benchmarks.pipeline"""

import os
import tempfile
from collections.abc import Callable, Iterator
from contextlib import closing
from pathlib import Path

import grain
import torch
from PIL import Image
from torch.utils.data import DataLoader, Dataset, RandomSampler
from torchvision.io import decode_image
from torchvision.transforms import v2

from benchmarks.timing import time_rounds
from data_pipelines.batches import framed_size, loader_threads, prefetch, read_pixels
from data_pipelines.drawn.datasets import draw_if_missing
from data_pipelines.sampling import shuffled
from data_pipelines.storage.dataset import PreparedDataset, open_dataset

BATCH, ENDLESS, DATASET = 72, 10**6, "drawn_webcam"


class Files(Dataset):
    def __init__(self, paths: list[Path], load: Callable[[Path], torch.Tensor]) -> None:
        self.paths, self.load = paths, load

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, index: int) -> tuple[torch.Tensor, int]:
        return self.load(self.paths[index]), index


def torch_loaders(paths: list[Path], size: int) -> Iterator[tuple[str, DataLoader]]:
    """The usual one, and one that leaves to the device all that ours does."""
    resize = v2.Resize(framed_size(size))
    augment = [resize, v2.RandomCrop(size), v2.RandomHorizontalFlip(), v2.PILToTensor()]
    to_float = [v2.ToDtype(torch.float32, scale=True), v2.Normalize([0.5] * 3, [0.5] * 3)]
    loads = {
        "crop, flip, normalise": v2.Compose([Image.open, *augment, *to_float]),
        "decode only": v2.Compose([decode_image, resize]),
    }
    for name, load in loads.items():
        sampler = RandomSampler(paths, replacement=True, num_samples=ENDLESS)
        yield (
            name,
            DataLoader(Files(paths, load), BATCH, sampler=sampler, num_workers=loader_threads()),
        )


def ours(dataset: PreparedDataset, size: int) -> Iterator[object]:
    sample, side = shuffled(len(dataset.frames), BATCH, seed=0), framed_size(size)
    steps = grain.MapDataset.range(ENDLESS)
    return prefetch(steps.map(lambda step: read_pixels(dataset, sample(step), side)))


def rate(batches: Iterator[object]) -> dict[str, float]:
    return time_rounds([lambda: next(batches)] * 32, int, BATCH, seconds=4)


def main() -> None:
    print(f"\n{loader_threads()} workers each, {os.cpu_count()} cores\n")
    print("| Size | Loader | Images/s, median (range) | Ours is |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as scratch:
        draw_if_missing(Path(scratch), [DATASET])
        dataset = open_dataset(Path(scratch), DATASET)
        paths = [Path(scratch, f"{row}.jpg") for row in range(len(dataset.frames))]
        for row, path in enumerate(paths):
            path.write_bytes(dataset.jpeg(row))
        for size in (224, 64):
            with closing(ours(dataset, size)) as batches:
                rows = {"audd-jax": rate(batches)}
            for name, loader in torch_loaders(paths, size):
                rows[f"torchvision, {name}"] = rate(iter(loader))
            for name, row in rows.items():
                spread = f"{row['median']:,.0f} ({row['low']:,.0f} to {row['high']:,.0f})"
                ratio = rows["audd-jax"]["median"] / row["median"]
                print(f"| {size} px | {name} | {spread} | {ratio:.2f}x |", flush=True)


if __name__ == "__main__":
    main()

"""The TFDS side of a prepared dataset: its features, file names and metadata."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import tensorflow_datasets as tfds

from data_pipelines.aus import au_name
from data_pipelines.faces.geometry import CROP_SIZE, MESH_POINTS

# The same for every dataset, so that a folder can be renamed, and named what TFDS would refuse.
TFDS_NAME = "faces"


def features(aus: Sequence[int]) -> tfds.features.FeaturesDict:
    return tfds.features.FeaturesDict(
        {
            "image": tfds.features.Image(shape=(CROP_SIZE, CROP_SIZE, 3), encoding_format="jpeg"),
            "landmarks": tfds.features.Tensor(
                shape=(MESH_POINTS, 2), dtype=np.float32, encoding="bytes"
            ),
            "subject": tfds.features.Text(),
            "sequence": tfds.features.Text(),
            "frame": np.int64,
            **{au_name(au): np.int8 for au in aus},
        }
    )


def shard_name(split: str, number: int, count: int) -> str:
    return f"{TFDS_NAME}-{split}.tfrecord-{number:05d}-of-{count:05d}"


def is_tfds_file(name: str) -> bool:
    return name in ("dataset_info.json", "features.json") or ".tfrecord-" in name


def write_metadata(folder: Path, aus: Sequence[int], shard_lengths: dict[str, list[int]]) -> None:
    """Make `folder` one that `tfds.builder_from_directory` opens."""
    splits = [
        tfds.core.SplitInfo(
            name=split,
            shard_lengths=lengths,
            num_bytes=sum(path.stat().st_size for path in folder.glob(f"{TFDS_NAME}-{split}.*")),
        )
        for split, lengths in shard_lengths.items()
    ]
    tfds.folder_dataset.write_metadata(
        data_dir=str(folder),
        features=features(aus),
        split_infos=splits,
        version="1.0.0",
        check_data=False,  # the check needs TensorFlow
        description="Aligned face crops. An AU is 1 if present, 0 if absent and -1 if unknown.",
    )

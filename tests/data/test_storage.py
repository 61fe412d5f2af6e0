"""The stored format, its reader, and `audd inspect`."""

import csv
import hashlib
import json
import struct
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
import tensorflow_datasets as tfds
from PIL import Image
from tensorboardX.record_writer import RecordWriter

from audd_jax.cli.main import main
from data_pipelines.errors import UserError
from data_pipelines.preparation import shards
from data_pipelines.preparation.summary import far_apart
from data_pipelines.spreadsheet import write_csv
from data_pipelines.storage import tfrecord
from data_pipelines.storage.dataset import open_dataset
from tests.data.numbered_frames import decode, numbered_frame, shown, write

MANIFEST = """path,subject,split,AU12,AU1
1.png,007,test,1,0
2.png,=Zoë,train,0,
gone.png,=Zoë,train,1,1
3.png,=Zoë,train,1,1
4.png,=Zoë,train,1,0
"""


@pytest.fixture
def manifest(tmp_path, monkeypatch):
    monkeypatch.setattr(shards, "FRAMES_PER_SHARD", 2)
    for number in range(1, 5):
        write(tmp_path / f"{number}.png", numbered_frame(number))
    return write(tmp_path / "labels.csv", MANIFEST)


@pytest.fixture
def dataset(manifest, prepare, monkeypatch, tmp_path):
    monkeypatch.setenv("AUDD_FACE_MODELS", str(tmp_path))  # --aligned must not look for them
    return prepare("manifest", manifest, "--aligned")


def records(path):
    content = path.read_bytes()
    while content:
        (length,) = struct.unpack_from("<Q", content)
        yield content[12 : 12 + length]
        content = content[16 + length :]


def test_framing_equals_tensorboards(tmp_path):
    payloads = [b"", b"a", bytes(range(256)) * 9]
    writer = RecordWriter(str(tmp_path / "records"))
    for payload in payloads:
        writer.write(payload)
    writer.close()
    assert b"".join(map(tfrecord.framed, payloads)) == (tmp_path / "records").read_bytes()


def test_rows_keep_the_manifests_order(dataset):
    assert (dataset.name, dataset.aus, dataset.alignment) == ("set", (1, 12), "as-given")
    assert dataset.labels.dtype == np.int8
    assert dataset.labels.tolist() == [[0, 1], [-1, 0], [1, 1], [0, 1]]
    assert list(dataset.frames.subject) == ["007", "=Zoë", "=Zoë", "=Zoë"]
    with ThreadPoolExecutor(4) as pool:
        jpegs = list(pool.map(dataset.jpeg, [0, 1, 2, 3] * 20))
    assert [shown(jpeg)[0] for jpeg in jpegs] == [1, 2, 3, 4] * 20
    assert decode(jpegs[0]).shape == (256, 256, 3)
    assert dataset.frames.digest.dtype == np.uint64
    assert int(dataset.frames.digest[2]) == int(hashlib.sha256(jpegs[2]).hexdigest()[:16], 16)
    assert dataset.landmarks(0).shape == (468, 2) and np.isnan(dataset.landmarks(0)).all()


def test_tfds_reads_what_the_index_says(manifest, prepare, face_models):
    dataset = prepare("manifest", manifest)
    info = tfds.builder_from_directory(str(dataset.folder)).info
    assert {name: split.shard_lengths for name, split in info.splits.items()} == {
        "test": [1],
        "train": [2, 1],
    }
    files = [path for split in ("test", "train") for path in info.splits[split].filepaths]
    payloads = [payload for path in files for payload in records(path)]
    assert len(payloads) == 4
    for row, payload in enumerate(payloads):
        example = info.features.deserialize_example_np(payload)
        assert shown(example["image"]) == shown(dataset.jpeg(row))
        np.testing.assert_array_equal(example["landmarks"], dataset.landmarks(row))
        assert [example["AU01"], example["AU12"]] == dataset.labels[row].tolist()
        assert example["subject"].decode() == dataset.frames.subject[row]


def test_a_split_that_kept_nothing_is_not_stored(manifest, prepare):
    (manifest.parent / "1.png").unlink()
    dataset = prepare("manifest", manifest, "--aligned")
    assert list(tfds.builder_from_directory(str(dataset.folder)).info.splits) == ["train"]
    assert [shown(dataset.jpeg(row))[0] for row in dataset.frames.index] == [2, 3, 4]


def test_opening_imports_no_heavy_library(dataset, data_dir):
    script = (
        "import pathlib, sys; from data_pipelines.storage.dataset import open_dataset;"
        "open_dataset(pathlib.Path(sys.argv[1]), 'set').jpeg(0);"
        "print({'av', 'cv2', 'jax', 'tensorflow_datasets'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script, data_dir], text=True) == "set()\n"


@pytest.mark.parametrize("position", [0, 9, 2000, -1])
def test_a_flipped_bit_is_noticed(position, dataset):
    [shard] = dataset.folder.glob("*-test.*")
    content = bytearray(shard.read_bytes())
    content[position] ^= 1
    shard.write_bytes(content)
    with pytest.raises(UserError, match=f"{shard.name}: the record of row 0, at byte 0"):
        dataset.jpeg(0)


@pytest.mark.parametrize("name", ["index.npz", "audd.json", "faces-test.tfrecord-00000-of-00001"])
def test_a_half_copied_dataset_is_refused(name, dataset, data_dir):
    path = dataset.folder / name
    path.write_bytes(path.read_bytes()[:-30])
    with pytest.raises(UserError, match=f"{name}.*copy the dataset again"):
        open_dataset(data_dir, "set")


def test_a_shard_that_was_cut_off_names_the_first_lost_record(dataset, data_dir):
    [shard] = dataset.folder.glob("*-test.*")
    shard.write_bytes(shard.read_bytes()[:100])
    with pytest.raises(UserError, match=f"{shard.name}: cut off in the record of row 0, at byte 0"):
        open_dataset(data_dir, "set")


def test_a_flipped_bit_in_the_index_is_harmless_or_named(dataset, data_dir):
    path = dataset.folder / "index.npz"
    whole = path.read_bytes()
    for place in range(0, len(whole), 13):
        path.write_bytes(
            whole[:place] + bytes([whole[place] ^ 1 << place % 8]) + whole[place + 1 :]
        )
        try:
            opened = open_dataset(data_dir, "set")
        except UserError as error:
            assert "index.npz" in str(error)
        else:
            assert opened.frames.equals(dataset.frames) and (opened.labels == dataset.labels).all()


def test_a_later_format_is_refused(dataset, data_dir):
    path = dataset.folder / "audd.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"format_version": 2}))
    with pytest.raises(UserError, match=r"format 2.*upgrade"):
        open_dataset(data_dir, "set")


@pytest.mark.parametrize(
    ("name", "command"),
    [("bp4d_plus", "bp4d_plus RAW_DIR"), ("mine", "manifest labels.csv --name mine")],
)
def test_a_missing_dataset_gives_the_command(name, command, data_dir):
    with pytest.raises(UserError, match=f"`audd prepare {command} --data-dir {data_dir}`"):
        open_dataset(data_dir, name)
    assert not data_dir.exists()


def test_inspect(dataset, data_dir, tmp_path, capsys):
    capsys.readouterr()
    command = ["inspect", "set", "--data-dir", str(data_dir), "--csv", str(tmp_path / "out.csv")]
    assert main(command) == 0
    words = " ".join(capsys.readouterr().out.split())
    assert "5 found, 4 kept, 1 left out Left out: 1 image missing" in words
    assert "test 1 1 train 1 3" in words and "AU01 3 33.3% AU12 4 75.0%" in words
    assert (tmp_path / "out.csv").read_text("utf-8").splitlines()[:3] == [
        "subject,sequence,frame,split,AU01,AU12",
        "007,1.png,1,test,0,1",
        "'=Zoë,2.png,1,train,,0",
    ]
    assert "gone.png,1,train,image missing" in (dataset.folder / "left_out.csv").read_text("utf-8")
    with Image.open(dataset.folder / "contact_sheet.jpg") as sheet:
        assert shown(np.asarray(sheet.crop((4, 4, 164, 164)).resize((256, 256))))[0] == 1
    assert main(command) == 1 and "--overwrite" in capsys.readouterr().err
    assert main([*command, "--overwrite"]) == 0


@pytest.mark.parametrize(
    ("rate", "published", "far"),
    [(21.9, 21.1, False), (3.9, 2.9, False), (6.7, 5.0, True), (46.1, 59.4, True)],
)
def test_far_apart(rate, published, far):
    assert far_apart(rate, published) == far


def test_text_is_no_formula_and_numbers_stay_numbers(tmp_path):
    texts = ["=1+1", "+a", "-a", "@a", "\ta", "a,\n=b", None]
    table = pd.DataFrame({"=text": texts, "kind": pd.Categorical(texts), 0: -1.5})
    write_csv(table, tmp_path / "out.csv")
    with (tmp_path / "out.csv").open(newline="") as file:
        header, *rows = csv.reader(file)
    assert header == ["'=text", "kind", "0"]
    safe = ["'=1+1", "'+a", "'-a", "'@a", "'\ta", "a,\n=b", ""]
    assert rows == [[text, text, "-1.5"] for text in safe]

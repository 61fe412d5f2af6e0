"""Whatever a file holds, a reader returns or raises our own error, with bounded work."""

import contextlib
import tracemalloc

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from data_pipelines.errors import UserError
from data_pipelines.importers import bp4d_labels, disfa, gft, lists, manifest
from data_pipelines.storage import tfrecord
from tests import processes

SEEDED = settings(derandomize=True, deadline=None, database=None, max_examples=150)
# For each reader, a file that it accepts.
READERS = {
    "manifest": (
        b"path,subject,split,frame,AU1,AU2\na.jpg,s1,train,1,0,1\nb.mp4,s2,test,7,1,\n",
        manifest.list_frames,
    ),
    "bp4d": (
        b"0,1,2,3,99\n1,0,1,9,0\n2,1,1,0,1\n",
        lambda path: bp4d_labels._read_coding(path, "F001", "T1", "BP4D"),
    ),
    "disfa": (b"1,0\n2,3\n", lambda path: disfa._read_column(path, 2)),
    "gft": (
        b"frame,1,2,4,6\n0,0,1,0,9\n1,1,1,0,0\n",
        lambda path: gft._read_coding(path, "028C", None),
    ),
    "paths": (
        b"F001/T1/1.jpg\nF001/T1/2.jpg\n",
        lambda path: lists.list_frames([path, path.with_name("labels")], path.parent, (1, 2)),
    ),
    "labels": (
        b"0 1\n1 1\n",
        lambda path: lists.list_frames([path.with_name("paths"), path], path.parent, (1, 2)),
    ),
}
AWKWARD = [
    *'",;\t\r\n .-/\\\0',
    "\ufeff",
    "²",
    "٣",
    "1e999",
    "nan",
    "-0",
    "AU1",
    "9" * 30,
    "9" * 5000,
]
pieces = st.binary(max_size=4) | st.sampled_from(AWKWARD).map(str.encode)
edits = st.lists(st.tuples(st.floats(0, 1), st.integers(0, 6), pieces), max_size=5)


def edited(content, changes):
    for share, removed, inserted in changes:
        place = int(share * len(content))
        content = content[:place] + inserted + content[place + removed :]
    return content


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("files")
    for name, (content, _) in READERS.items():
        (folder / name).write_bytes(content)
    return folder


def peak_bytes_reading(name, content, folder):
    (folder / "given").write_bytes(content)
    tracemalloc.start()
    try:
        with contextlib.suppress(UserError):
            READERS[name][1](folder / "given")
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("name", READERS)
def test_the_clean_file_is_read(name, folder):
    assert READERS[name][1](folder / name)


@pytest.mark.parametrize("name", READERS)
@SEEDED
@example(changes=[(0.1, 0, b"9" * 5000)], noise=None)
@given(changes=edits, noise=st.none() | st.none() | st.binary(max_size=200))
def test_any_bytes_give_a_result_or_our_error(name, folder, changes, noise):
    content = noise or edited(READERS[name][0], changes)
    assert peak_bytes_reading(name, content, folder) < 1e6 + 500 * len(content)


def read_long_and_wide_files(folder):
    for name, (clean, _) in READERS.items():
        header, row, *_ = clean.split(b"\n")
        rows = b"".join(row.replace(row[:1], b"%d" % n, 1) + b"\n" for n in range(1, 3000))
        wide = header + b"," * 300_000 + b"\n" + rows
        digits = header + b"\n" + b"1" * 130_000 + b"x" + row[1:] + b"\n"
        for content in (wide, digits, b"F001/" * 200_000, b'"' * 10**6):
            assert peak_bytes_reading(name, content, folder) < 1e6 + 500 * len(content)


def test_work_grows_no_faster_than_the_file(folder):
    """In a process whose CPU time is capped at what quadratic work would pass many times over."""
    code = (
        "import pathlib, resource, sys; resource.setrlimit(resource.RLIMIT_CPU, (60, 60));"
        "from tests.data.test_any_bytes import read_long_and_wide_files as read;"
        "read(pathlib.Path(sys.argv[1]))"
    )
    processes.Process("-c", code, folder, cwd=processes.ROOT).succeeds()


@SEEDED
@given(st.binary(max_size=100), edits, st.integers(0))
def test_a_record_is_intact_only_as_it_was_framed(payload, changes, bit):
    record = tfrecord.framed(payload)
    assert tfrecord.is_intact(record)
    assert record[tfrecord.HEADER_BYTES : -tfrecord.FOOTER_BYTES] == payload
    assert not tfrecord.is_intact(payload)
    assert tfrecord.is_intact(changed := edited(record, changes)) == (changed == record)
    flipped = int.from_bytes(record) ^ 1 << bit % (8 * len(record))
    assert not tfrecord.is_intact(flipped.to_bytes(len(record)))

"""Who is trained on, adapted to, validated on and tested."""

import shutil
from contextlib import nullcontext

import numpy as np
import pandas as pd
import pytest

from audd_jax.protocol import plan_protocol, refuse_leak, scored_frames, select
from audd_jax.tables import METHODS
from audd_jax.workdir.exported import open_model
from data_pipelines.errors import UserError
from data_pipelines.importers import manifest, media, wild
from data_pipelines.preparation.prepare import prepare
from data_pipelines.storage.dataset import open_dataset
from tests.data.numbered_frames import numbered_frame, write, write_video
from tests.tiny import prepared_with, tiny_config


def plan(data_dir, **overrides):
    config = tiny_config(data_dir=data_dir, **overrides)
    method = METHODS[config.method]
    return plan_protocol(config, adapts=method.adapts, labels_from=method.labels_from)


def splits(frames):
    return frames and (frames.dataset.name, *sorted(set(frames.column("split"))))


@pytest.fixture
def with_parts(data_dir, monkeypatch):
    """Both datasets, their fixed splits renamed as the three parts."""

    def opened(folder, name):
        dataset = open_dataset(folder, name)
        parts = {"test": "part1", "train": "part2", "val": "part3"}
        dataset.frames["split"] = dataset.frames["split"].map(parts)
        return dataset

    monkeypatch.setattr("audd_jax.protocol.open_dataset", opened)
    return data_dir


def test_fixed_splits_are_used_as_named(data_dir):
    protocol = plan(data_dir)
    assert splits(protocol.labelled) == ("left", "train")
    assert splits(protocol.unlabelled) == ("right", "train")
    assert splits(protocol.validation) == ("left", "val")
    assert plan(data_dir, method="source").unlabelled is None


@pytest.mark.parametrize(("fold", "parts"), [(1, "123"), (2, "231"), (3, "312")])
def test_folds_rotate_the_parts(with_parts, fold, parts):
    a, b, c = (f"part{number}" for number in parts)
    across = plan(with_parts, fold=fold)
    assert splits(across.labelled) == ("left", *sorted([a, c]))
    assert splits(across.unlabelled) == ("right", c)
    assert splits(across.validation) == ("left", b)
    upper_bound = plan(with_parts, fold=fold, method="target")
    assert (splits(upper_bound.labelled), splits(upper_bound.validation)) == (
        ("right", c),
        ("right", b),
    )
    within = plan(with_parts, fold=fold, method="source", target="")
    assert splits(within.labelled) == ("left", *sorted([b, c]))
    held_out = set(within.validation.column("subject"))
    assert len(held_out) == 3
    assert held_out.isdisjoint(within.labelled.column("subject"))


def test_a_subject_in_training_and_test_data_is_refused(with_parts):
    with pytest.raises(UserError, match=r"Subject s30 of left .* both the training and the test"):
        plan(with_parts, target="left")


def test_the_same_pictures_under_other_names_are_refused(data_dir, manifests, tmp_path):
    def disguise(table):
        table["subject"] = "x" + table["subject"]
        table["split"] = table["split"].replace({"train": "test", "test": "train"})

    shutil.copytree(data_dir / "left", tmp_path / "left")
    prepared_with(disguise, manifests["left"], tmp_path, "right")
    with pytest.raises(UserError, match="also in the training data"):
        plan(tmp_path)


def test_other_frames_of_a_training_video_are_refused(tmp_path):
    def prepared(name, *rows):
        table = write(tmp_path / "a.csv", "\n".join(["path,subject,split,frame,AU1", *rows]))
        prepare(manifest.list_frames(table), tmp_path, name, aligned=True)

    for name in ("pair", "anna"):
        write_video(tmp_path / f"{name}.mp4", [numbered_frame(n, name) for n in range(1, 9)])
    prepare(media.list_frames(tmp_path / "anna.mp4", 5), tmp_path, "right", aligned=True)
    shutil.copy(tmp_path / "anna.mp4", tmp_path / "renamed.mov")
    # One video that shows two people in turn is no leak within their dataset.
    prepared("left", "pair.mp4,bob,train,1,1", "pair.mp4,eve,test,8,1")
    protocol = plan(tmp_path)
    prepared("coded", "renamed.mov,someone,test,2,1")
    config = tiny_config(data_dir=tmp_path, aus="1")
    test, _ = scored_frames(config, protocol.test.dataset.alignment, "coded", [], None)
    assert set(test.column("digest")).isdisjoint(protocol.seen())
    with pytest.raises(UserError, match=r"someone of coded .* video that is also in the training"):
        refuse_leak(test, protocol.summary(), protocol.seen())


@pytest.mark.parametrize(("one", "other"), [("S01", "s01"), ("Zo\u00eb", "Zoe\u0308")])
def test_a_subject_is_one_person_however_spelt(one, other, data_dir, tmp_path):
    protocol = plan(data_dir)
    protocol.test.dataset.frames.loc[protocol.test.rows[0], "subject"] = one
    trained = {"labelled": {"dataset": "right", "subjects": [other]}}
    with pytest.raises(UserError, match="both the training and the test"):
        refuse_leak(protocol.test, trained, protocol.seen())
    rows = f"path,subject,split,AU1\na.jpg,{one},train,1\nb.jpg,{other},test,1\n"
    with pytest.raises(UserError, match=r"line 3: .* keep each subject in one split"):
        manifest.list_frames(write(tmp_path / "a.csv", rows))


def test_aus_are_those_both_datasets_code(data_dir, manifests, tmp_path):
    def keep(name, aus):
        def change(table):
            for column in table.filter(like="AU"):
                del table[column]
            table[aus] = 1

        prepared_with(change, manifests["right"], tmp_path, name)

    shutil.copytree(data_dir / "left", tmp_path / "left")
    keep("some", ["AU12", "AU02", "AU25"])
    keep("none", ["AU25"])
    assert plan(tmp_path, target="some").aus == (2, 12)
    assert plan(tmp_path, target="some", aus="12").aus == (12,)
    with pytest.raises(UserError, match="No AU is shared"):
        plan(tmp_path, target="none")


def test_val_is_the_held_out_subjects_in_training_selection_and_evaluation(with_parts):
    settings = {"fold": 1, "method": "source", "target": "", "select_by": "target_validation"}
    protocol = plan(with_parts, **settings)
    config = tiny_config(data_dir=with_parts, aus="1", **settings)
    scored, _ = scored_frames(config, protocol.labelled.dataset.alignment, None, ["val"], None)
    held_out = set(protocol.validation.column("subject"))
    assert len(held_out) == 3
    assert set(protocol.selection.column("subject")) == set(scored.column("subject")) == held_out
    refuse_leak(scored, protocol.summary(), protocol.seen())


def test_a_training_subject_with_a_test_picture_is_left_out(manifests, tmp_path):
    def repeat_a_picture(table):
        copy = manifests["left"].with_name("again.bmp")
        shutil.copy(copy.with_name(table["path"].iloc[-1]), copy)
        table.loc[0, "path"] = copy.name

    prepared_with(repeat_a_picture, manifests["left"], tmp_path, "left")
    protocol = plan(tmp_path, method="source", target="")
    assert protocol.twins == ["s00"] and len(protocol.labelled) == 23 * 3
    prepared_with(lambda table: None, manifests["right"], tmp_path, "right")
    protocol = plan(tmp_path, source="right", target="left")
    assert protocol.twins == ["s00"] and len(protocol.unlabelled) == 23 * 3


@pytest.mark.parametrize("named", ["all", "one"])
def test_what_starts_from_builtin_is_not_scored_on_wilds_training_faces(named, manifests, tmp_path):
    ids = pd.read_csv(wild.LABELS).query("split == 'train'")["subject"].to_numpy()

    def rename(table):
        rows = table.index if named == "all" else table.index[-3:]
        table.loc[rows, "subject"] = ids[rows // 3]

    prepared_with(rename, manifests["left"], tmp_path, "renamed")
    frames = select(open_dataset(tmp_path, "renamed"), tiny_config(), "test")
    inherited = {
        f"{role} earlier": used for role, used in open_model("builtin").record.data.items()
    }
    with pytest.raises(UserError, match="inflated") if named == "all" else nullcontext():
        refuse_leak(frames, inherited, np.array([], np.uint64))

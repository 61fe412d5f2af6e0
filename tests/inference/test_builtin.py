"""The shipped model and the visibility check, on real photographs, as users meet them."""

import json
import shutil
import tarfile
from dataclasses import replace
from pathlib import Path

import cv2
import jax
import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

import audd_jax
from audd_jax import builtin
from audd_jax.cli.main import main
from audd_jax.methods.losses import AuLoss
from audd_jax.settings.loading import SHIPPED, load_config, override, relevant
from audd_jax.settings.stored import stored_config
from audd_jax.training.run import plan_run, train
from audd_jax.workdir.exported import open_model
from data_pipelines.cameras import vary_camera
from data_pipelines.faces.warp import move_points
from data_pipelines.importers import covers, wild
from data_pipelines.media.photos import read_photo
from data_pipelines.storage.dataset import open_dataset
from tests import needs

UPPER, LOWER = (
    ["AU01", "AU02", "AU04", "AU05", "AU06", "AU43"],
    ["AU12", "AU15", "AU17", "AU25", "AU26"],
)


@pytest.fixture(scope="module")
def shipped(face_models):
    return audd_jax.load()


@pytest.fixture(scope="module")
def london(face_models, tmp_path_factory):
    """A folder with 20 people's two photographs, raw and prepared."""
    folder, source = tmp_path_factory.mktemp("london"), needs.shared("london")
    table = pd.read_csv(source / "labels.csv", dtype={"subject": str}).sort_values("subject")[:40]
    table.assign(path=[source / path for path in table["path"]]).to_csv(
        folder / "l.csv", index=False
    )
    assert (
        main(["prepare", "manifest", f"{folder}/l.csv", "--name=london", f"--data-dir={folder}"])
        == 0
    )
    return folder


def photos(london, pose):
    return [
        read_photo(Path(path)) for path in pd.read_csv(london / "l.csv")["path"] if pose in path
    ]


def test_the_package_holds_at_most_15_megabytes_of_weights():
    assert sum(path.stat().st_size for path in builtin.DETECTOR.parent.glob("[dv]*/*")) < 15e6


@pytest.mark.parametrize(
    ("name", "folder"), [("builtin", builtin.DETECTOR), ("visibility", builtin.VISIBILITY)]
)
def test_the_shipped_configs_are_those_that_made_the_weights(name, folder):
    stored = stored_config(json.loads((folder / "config.json").read_text())["config"])
    assert relevant(stored) == relevant(load_config(name))


def test_the_recipe_pins_every_key_that_it_reads():
    text = (SHIPPED / "builtin.py").read_text()
    assert [
        key for key in relevant(load_config("builtin")) if f"{key.split('.')[-1]}=" not in text
    ] == []


def test_it_tells_smiles_and_eval_agrees_with_predict(shipped, london, tmp_path, capsys):
    listed = pd.read_csv(london / "l.csv")
    table = shipped(list(listed["path"]))
    assert roc_auc_score(listed["AU12"], table["AU12"]) > 0.9
    words = ["eval", "builtin", "--dataset=london", "--split=all", f"--data-dir={london}"]
    assert main([*words, f"--out={tmp_path}"]) == 0
    scored, aus = pd.read_csv(tmp_path / "london-all.csv"), list(shipped.aus)
    assert np.nanmax(np.abs(scored[aus] - table[aus])) < 0.05
    assert json.loads((tmp_path / "london-all.json").read_text())["frames"] == 40
    assert main([*words, f"--out={tmp_path}"]) == main(["eval", "builtin"]) == 1
    assert "--dataset=NAME" in capsys.readouterr().err


def test_eval_refuses_the_frames_that_an_export_was_made_with(london, tmp_path, capsys):
    shutil.copytree(london / "london", tmp_path / "wild")
    assert main(["eval", "builtin", "--dataset=wild", "--split=all", f"--data-dir={tmp_path}"]) == 1
    assert "inflated" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("box", "flag", "empty", "scored"),
    [
        ((185, 290, 360, 430), "covered_mouth", LOWER, UPPER),
        ((150, 170, 390, 275), "covered_eyes", UPPER, LOWER),
    ],
)
def test_the_aus_of_a_covered_part_are_empty_and_a_column_says_why(
    shipped, london, box, flag, empty, scored
):
    clear = photos(london, "neutral")
    table = shipped(
        [cv2.rectangle(each.copy(), box[:2], box[2:], (90, 140, 200), -1) for each in clear]
    )
    table = table[table["success"] == 1]
    assert len(table) >= 10 and table[flag].mean() >= 0.9
    assert table[[*empty, *(f"{au}_c" for au in empty)]].isna().all(axis=1).mean() >= 0.9
    assert table[scored].notna().all(axis=1).mean() >= 0.8
    assert shipped(clear)[UPPER + LOWER].notna().all(axis=1).mean() >= 0.95


def test_an_upside_down_face_is_not_scored_and_its_overlay_is_drawn(shipped, london, tmp_path):
    turned = [np.rot90(photo, 2) for photo in photos(london, "smiling")]
    table = shipped(turned)
    assert table["success"].sum() >= 5 and table["AU12"].isna().mean() >= 0.9
    cv2.imwrite(str(tmp_path / "turned.png"), turned[table["turned"].fillna(0).argmax()][..., ::-1])
    places = f"{tmp_path}/turned.png", f"--out={tmp_path}/aus.csv", f"--overlay={tmp_path}"
    assert main(["predict", "builtin", *places]) == 0
    assert pd.read_csv(tmp_path / "aus.csv")["turned"].tolist() == [1]


@pytest.mark.slow
def test_fine_tuning_on_one_au_keeps_the_others_and_their_thresholds(shipped, london, tmp_path):
    settings = {"source": "london", "data_dir": london, "method": "source", "init_from": "builtin"}
    config = override(load_config("small"), settings | {"steps": 6, "batch_size": 8})
    train(config, tmp_path)
    tuned, faces = audd_jax.load(tmp_path), photos(london, "smiling")
    others = [au for au in shipped.aus if au != "AU12"]
    assert tuned.aus == shipped.aus
    assert tuned.thresholds == (*shipped.thresholds[:5], 0.5, *shipped.thresholds[6:])
    assert (tuned(faces)[others] - shipped(faces)[others]).abs().mean().max() < 0.1
    assert plan_run(config, tmp_path).record.config.aus == open_model("builtin").detector.aus
    assert plan_run(config).record.config.optimiser.learning_rate == 3e-4
    chosen = override(config, {"optimiser.learning_rate": 3e-3})
    assert plan_run(chosen).record.config.optimiser.learning_rate == 3e-3
    assert plan_run(override(config, {"keep_aus": False})).record.config.aus == (12,)


def test_inherited_aus_follow_the_parent_and_not_the_labels():
    loss, parent = AuLoss(inherited=(False, True)), np.float32([[9, -3]])
    gradient = jax.grad(loss)(np.float32([[0, -2.5]]), np.ones((1, 2)), parent)
    np.testing.assert_allclose(gradient, [[-0.5, 0.5]], atol=1e-6)


def test_a_balanced_loss_at_natural_rates_is_least_at_the_true_rate():
    labels = np.repeat([[1], [0]], [10, 90], axis=0)
    loss = AuLoss(present_weights=(3.0,), natural_rates=True)

    def gradient(loss):
        return jax.grad(lambda logit: loss(logit * np.ones((100, 1)), labels))(np.log(1 / 9))

    assert abs(gradient(loss)) < 1e-6 < 0.1 < abs(gradient(replace(loss, natural_rates=False)))


def test_another_camera_moves_points_as_it_moves_pixels():
    crop, moved = np.zeros((128, 128, 3), np.uint8), 0
    crop[28:36, 92:100] = 255
    for seed in range(30):
        picture, transform = vary_camera(crop, np.random.default_rng(seed))
        centre = np.argwhere(picture[..., 0] > picture.max() / 2).mean(axis=0)[::-1] + 0.5
        expected = 128 * move_points(np.array([[96, 32]]) / 128, transform)[0]
        np.testing.assert_allclose(centre, expected, atol=1)
        moved += np.abs(expected - (96, 32)).max() > 2
    assert moved > 5


@pytest.mark.slow
def test_wild_is_joined_to_the_makers_folders_and_covers_are_made_from_it(
    face_models, tmp_path, capsys
):
    assert main(["prepare", "wild", str(tmp_path), f"--data-dir={tmp_path}"]) == 1
    assert "padding 0.25" in capsys.readouterr().err
    labels = pd.read_csv(wild.LABELS).set_index("path")
    pd.testing.assert_frame_equal(
        labels, pd.read_csv(needs.shared("wild/labels.csv")).set_index("path")
    )
    wanted = set(labels.index[:: len(labels) // 100])
    for path in needs.shared("wild").glob("faces-*.tar.gz"):
        with tarfile.open(path) as archive:
            members = (member for member in archive if member.name in wanted)
            archive.extractall(tmp_path / "download" / "unzipped", members, filter="data")
    assert main(["prepare", "wild", str(tmp_path / "download"), f"--data-dir={tmp_path}"]) == 0
    dataset = open_dataset(tmp_path, "wild")
    expected = labels.loc[dataset.frames["sequence"]].filter(like="AU").fillna(-1)
    assert len(expected) > 95 and (dataset.labels == expected.to_numpy()).all()
    made = covers.list_frames(tmp_path / "wild").labels
    assert ((made == 1).sum(axis=0) >= 2).all() and (made == 0).all(axis=1).sum() > 30

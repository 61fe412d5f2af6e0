"""`audd_jax.load`."""

from dataclasses import replace

import jax
import numpy as np
import pandas as pd
import pytest

from audd_jax.evaluation.scoring import score_frames
from audd_jax.inference.jax_model import JaxModel
from audd_jax.inference.predictor import Predictor
from audd_jax.ops.numerics import choose_numerics
from audd_jax.protocol import select
from audd_jax.thresholds import Thresholds
from data_pipelines.errors import UserError
from data_pipelines.faces.alignment import align
from data_pipelines.faces.finder import FaceFinder
from data_pipelines.importers.media import list_frames
from data_pipelines.preparation.prepare import prepare
from data_pipelines.spreadsheet import write_csv
from data_pipelines.storage.dataset import open_dataset
from tests.data.numbered_frames import write
from tests.inference.scenes import TINTS, scene
from tests.tiny import tiny_config

PHOTOS = [scene((name, 20, 20), side=120, smiling=name == "bob") for name in TINTS]


def test_paths_arrays_and_the_command_agree(predictor, predict, tmp_path):
    path = write(tmp_path / "a.png", PHOTOS[0])
    table = predictor([path, PHOTOS[0]])
    assert list(table.pop("input")) == [str(path), "array 1"]
    assert table.astype(float).values.tolist() == 2 * predict(path).iloc[:, 1:].values.tolist()


def test_the_command_writes_what_pandas_would(predictor, predict, tmp_path):
    names = [
        write(tmp_path / name, photo).name
        for name, photo in [('=a,"é".png', PHOTOS[1]), ("b.png", scene())]
    ]
    predict(*names)
    write_csv(predictor(names), tmp_path / "expected.csv")
    assert (tmp_path / "aus.csv").read_bytes() == (tmp_path / "expected.csv").read_bytes()


def test_results_do_not_depend_on_order_or_company(predictor):
    video = np.stack([PHOTOS[1]] * 3)
    inputs = [PHOTOS[0], video, scene(), PHOTOS[2]]
    alone = [predictor(source).drop(columns="input") for source in inputs]
    # Enough photos to spill into a second batch.
    order = [3, 1, 2] + [0, 3] * 30 + [1, 0]
    together = predictor([inputs[index] for index in order]).drop(columns="input")
    expected = pd.concat([alone[index] for index in order], ignore_index=True)
    pd.testing.assert_frame_equal(together, expected, atol=2e-6)


def test_the_pure_function_matches_the_table_at_any_batch_size(predictor):
    finder, apply = FaceFinder(), jax.jit(predictor.apply)
    crops = np.stack([align(photo, finder.all_faces(photo)[0].mesh)[0] for photo in PHOTOS])
    scores = np.asarray(apply(predictor.params, crops))
    apart = np.abs(scores - predictor(PHOTOS)[list(predictor.aus)].to_numpy())
    assert np.isnan(apart).sum() <= 1 and np.nanmax(apart) < 0.02  # a drawn grin counts as a cover
    assert scores[1:2] == pytest.approx(np.asarray(apply(predictor.params, crops[1:2])), abs=1e-5)
    assert np.ptp(scores, axis=0).max() > 0.05


def test_faces_reach_the_model_as_they_do_in_evaluation(predictor, model, tmp_path):
    for number, photo in enumerate(PHOTOS):
        write(tmp_path / "in" / f"{number}.png", photo)
    prepare(list_frames(tmp_path / "in", 0), tmp_path, "set")
    stored = select(open_dataset(tmp_path, "set"), tiny_config(), "train")
    detector = model.detector.clone(numerics=choose_numerics("float32"))
    ours = predictor(tmp_path / "in")[list(predictor.aus)].to_numpy()
    apart = np.abs(ours - score_frames(detector, model.params, stored))
    assert np.isnan(apart).sum() <= 1 and np.nanmax(apart) < 2e-6  # a drawn grin counts as a cover


def test_a_broken_file_raises_unless_skipped(predictor, tmp_path):
    inputs = [write(tmp_path / "cut.jpg", b"\xff\xd8"), PHOTOS[0][..., 1]]
    with pytest.raises(UserError, match=r"cut\.jpg"):
        predictor(inputs)
    table = predictor(inputs, skip_broken=True)
    assert (list(table.success), list(table.attrs["broken"])) == ([1], [str(inputs[0])])


@pytest.mark.parametrize("array", [PHOTOS[0] / 255, PHOTOS[0].T, PHOTOS[0][:0]])
def test_an_array_that_is_no_picture_is_refused(array, predictor):
    with pytest.raises(UserError, match="uint8 RGB"):
        predictor(array)


def test_no_inputs_give_an_empty_table(predictor):
    assert predictor([]).shape == (0, 30)


def test_a_diverged_model_is_refused(model, face_models):
    diverged = replace(model, params=jax.tree.map(lambda tensor: tensor * np.nan, model.params))
    with pytest.raises(UserError, match="NaN"):
        Predictor(JaxModel(diverged))(PHOTOS[0])


def test_decisions_use_the_models_own_thresholds(model, face_models):
    for thresholds in ([0, 1, 0, 1, 0], [1, 0, 1, 0, 1]):
        table = Predictor(JaxModel(replace(model, thresholds=Thresholds(thresholds))))(PHOTOS[0])
        assert list(table.filter(like="_c").iloc[0]) == [1 - value for value in thresholds]

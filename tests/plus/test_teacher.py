"""The labels that `audd_plus` guesses for the target, and their way into a step."""

import numpy as np
from sklearn.metrics import roc_auc_score

from audd_jax.evaluation.scoring import read_faces
from audd_jax.methods.plus import teacher
from audd_jax.training.loader import load_batches
from audd_jax.training.run import plan_run
from audd_jax.training.trainer import Trainer
from tests.tiny import tiny_config


def logits_at(rates, offsets, rng):
    """Returns 400 frames of each person, with their labels and names."""
    present = rng.random((len(rates), 400)) < np.c_[rates]
    logits = rng.normal(8 * present - 4 + np.c_[offsets], 0.5)
    return logits.reshape(-1, 1), present.ravel(), np.repeat(list("abcde")[: len(rates)], 400)


def test_resting_levels_follow_the_person_and_not_how_often_they_move():
    logits, _, people = logits_at([0, 0.5, 0.1], [0, 0, 1.5], np.random.default_rng(0))
    levels = teacher.resting_levels(logits, people)[::400, 0]
    np.testing.assert_allclose(levels - levels[0], [0, 0, 1.5], atol=0.35)


def test_someone_who_smiles_throughout_is_not_taken_to_be_at_rest():
    logits, present, people = logits_at([0.1, 0.2, 1], [0, 0, 0], np.random.default_rng(0))
    guessed = logits - teacher.resting_levels(logits, people) - 4.6
    assert np.mean((guessed[:, 0] > 0) == present) > 0.99


def test_people_with_one_picture_each_share_a_resting_level():
    logits = np.random.default_rng(0).normal(size=(50, 2))
    levels = teacher.resting_levels(logits, np.arange(50).astype(str).astype(object))
    np.testing.assert_allclose(levels, np.tile(np.quantile(logits, 0.1, axis=0), (50, 1)))


def test_the_mesh_teaches_an_au_that_moves_it_and_abstains_on_a_rare_one():
    rng = np.random.default_rng(0)
    meshes, moved = rng.normal(size=(300, 468, 2)), rng.random(300) < 0.3
    meshes[moved, :40, 1] += 1.5
    labels = np.int8(np.c_[moved, np.arange(300) < 3])[:200]
    labels[::7, 0] = -1
    logits = teacher.mesh_logits(meshes, labels)
    assert roc_auc_score(moved[200:], logits[200:, 0]) > 0.99
    assert np.isnan(logits[:, 1]).all()


def test_a_new_cameras_offset_is_taken_out_and_its_rate_is_kept(data_dir):
    protocol = plan_run(tiny_config(data_dir=data_dir)).protocol
    source, target = protocol.labelled, protocol.unlabelled

    def score(frames):
        present = np.arange(len(frames)) % (2 if frames.dataset is source.dataset else 6) == 0
        return 1 / (1 + np.exp(3 - 6 * np.c_[present] - 4 * (frames.dataset is target.dataset)))

    guessed = teacher.guess(score, source, target, (1,), 0)
    np.testing.assert_allclose(guessed[:, 0], np.where(np.arange(len(target)) % 6, -3, 3))


def test_each_target_face_comes_with_the_place_of_its_own_guess(data_dir):
    record, protocol, _ = plan_run(tiny_config(data_dir=data_dir, method="audd_plus"))
    trainer = Trainer(record.config)
    batch = load_batches(trainer.phases, protocol.labelled, protocol.unlabelled)[7]
    guessed = trainer.phases[1].targets(protocol.unlabelled)
    assert len(guessed) < len(protocol.unlabelled)
    faces, _ = read_faces(trainer.detector, guessed.where(np.ravel(batch["places"])))
    np.testing.assert_array_equal(np.reshape(batch["unlabelled"], faces.shape), faces)

"""Everything that the report shows of one run, measured once and kept without the model."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
from sklearn.manifold import TSNE

from audd_jax.analysis import dropped_tokens, network, samples
from audd_jax.analysis.domain_gap import discrepancy, probe_accuracy
from audd_jax.analysis.network import Features, spread_over_face
from audd_jax.analysis.runs import Run
from audd_jax.evaluation.evaluate import Result, summarise
from audd_jax.evaluation.health import Health, check_health
from audd_jax.evaluation.predictions import Predictions, predict
from audd_jax.evaluation.scoring import score_frames
from audd_jax.protocol import Frames
from audd_jax.workdir.checkpoints import Damaged
from audd_jax.workdir.logs import Row, read_metrics
from audd_jax.workdir.trained_model import TrainedModel, restore_model

PICTURE_SIZE = 112
_FACES_PER_MAP = 16
_FEWEST_EMBEDDED = 10
Absent = str  # in place of a finding: one sentence saying why it does not apply
_ONE_DOMAIN = "The run has one dataset, so there are no two domains to compare."
_TOO_FEW = f"t-SNE needs at least {_FEWEST_EMBEDDED} different faces."


@dataclass(frozen=True)
class Scores:
    predictions: Predictions
    result: Result


@dataclass(frozen=True)
class Embedding:
    points: np.ndarray
    frames: Frames
    balanced_au: int


@dataclass(frozen=True)
class GroupEmbedding:
    points: dict[str, np.ndarray]  # by subject, or by dataset with the source first


@dataclass(frozen=True)
class Evidence:
    aus: tuple[int, ...]
    frames: Frames
    maps: np.ndarray  # Grad-CAM, one per face, at PICTURE_SIZE


@dataclass(frozen=True)
class Drops:
    maps: np.ndarray  # percent, one per TD-Unit, at PICTURE_SIZE
    even_rate: float  # what every token would have if none were preferred


@dataclass(frozen=True)
class Findings:
    run: Run
    step: int
    history: list[Row]
    scores: Scores | Absent
    health: Health | Absent
    discrepancy: np.ndarray | Absent
    probe: list[float] | Absent
    embedding: Embedding | Absent
    domain_embedding: GroupEmbedding | Absent
    subject_embedding: GroupEmbedding | Absent
    single_evidence: list[Evidence] | Absent
    combined_evidence: list[Evidence] | Absent
    drops: Drops | Absent


def examine(run: Run, announce: Callable[[str], object]) -> Findings:
    announce("scoring")
    model = restore_model(run.workdir)
    scores = _scores(run, model)

    announce("features")
    domains = [_features(model, frames) for frames in run.domain_samples]

    announce("probes")
    two = len(domains) == 2
    gap = discrepancy(*(domain.blocks[-1] for domain in domains)) if two else _ONE_DOMAIN
    parts = model.detector, model.params, model.thresholds.values
    health = check_health(*parts, *run.domain_samples) if two else _ONE_DOMAIN
    probe = _probe(run, domains) if two else _ONE_DOMAIN
    drops = _drops(run.workdir, model, run.domain_samples[0])

    announce("t-SNE")
    embedding = _embedding(run, model)
    domain_embedding = _domain_embedding(run, domains) if two else _ONE_DOMAIN
    subject_embedding = _subject_embedding(run, model)

    announce("Grad-CAM")
    single, combined = _evidence(run, model)
    return Findings(
        run=run,
        step=model.step,
        history=read_metrics(run.workdir),
        scores=scores,
        health=health,
        discrepancy=gap,
        probe=probe,
        embedding=embedding,
        domain_embedding=domain_embedding,
        subject_embedding=subject_embedding,
        single_evidence=single,
        combined_evidence=combined,
        drops=drops,
    )


def _features(model: TrainedModel, frames: Frames) -> Features:
    return score_frames(model.detector, model.params, frames, network.features)


def _scores(run: Run, model: TrainedModel) -> Scores | Absent:
    if isinstance(run.test, str):
        return run.test
    predictions = predict(model, run.test, run.split, reuse_from=run.workdir)
    return Scores(predictions, summarise(model, predictions))


def _probe(run: Run, domains: list[Features]) -> list[float] | Absent:
    if len(domains[0].blocks) == 1:
        return "The probe follows the hybrid's six blocks, which this network does not have."
    subjects = [frames.column("subject") for frames in run.domain_samples]
    if min(len(set(people)) for people in subjects) < 2:
        return "A probe is tested on other people, so it needs two subjects in each domain."
    blocks = zip(*(domain.blocks for domain in domains), strict=True)
    return [probe_accuracy(source, target, *subjects) for source, target in blocks]


def _drops(workdir: Path, model: TrainedModel, source: Frames) -> Drops | Absent:
    if isinstance(unit := dropped_tokens.token_unit(model), str):
        return unit
    try:
        discriminators = dropped_tokens.restore_discriminators(workdir, model)
    except Damaged:
        return "The checkpoint's discriminators are damaged."
    params = {"model": model.params, "discriminators": discriminators}
    measure = partial(dropped_tokens.rates_at_every_site, unit)
    rates = score_frames(model.detector, params, source, measure).mean(axis=0)
    sizes = model.detector.architecture
    grids = np.reshape(rates, (-1, sizes.cells, sizes.cells))
    even = 100 * unit.count(sizes.tokens) / sizes.tokens
    return Drops(even + spread_over_face(grids - even, sizes, PICTURE_SIZE), even)


def _embedding(run: Run, model: TrainedModel) -> Embedding | Absent:
    if isinstance(run.test, str):
        return run.test
    frames, au = samples.balanced_sample(run.test, run.aus)
    points = _t_sne(_features(model, frames).final)
    return _TOO_FEW if points is None else Embedding(points, frames, au)


def _domain_embedding(run: Run, domains: list[Features]) -> GroupEmbedding | Absent:
    names = [frames.dataset.name for frames in run.domain_samples]
    features = [domain.final[: samples.EMBEDDED_FACES // 2] for domain in domains]
    return _by_group(dict(zip(names, features, strict=True)))


def _subject_embedding(run: Run, model: TrainedModel) -> GroupEmbedding | Absent:
    if isinstance(run.test, str):
        return run.test
    people = samples.some_subjects(run.test)
    return _by_group({name: _features(model, frames).final for name, frames in people.items()})


def _by_group(features: dict[str, np.ndarray]) -> GroupEmbedding | Absent:
    if (points := _t_sne(np.concatenate(list(features.values())))) is None:
        return _TOO_FEW
    starts = np.cumsum([len(group) for group in features.values()])[:-1]
    return GroupEmbedding(dict(zip(features, np.split(points, starts), strict=True)))


def _t_sne(features: np.ndarray) -> np.ndarray | None:
    if len(np.unique(features, axis=0)) < _FEWEST_EMBEDDED:
        return None
    perplexity = min(30, (len(features) - 1) / 3)
    return TSNE(perplexity=perplexity, max_iter=500, random_state=0).fit_transform(features)


def _evidence(
    run: Run, model: TrainedModel
) -> tuple[list[Evidence] | Absent, list[Evidence] | Absent]:
    if isinstance(test := run.test, str):
        return test, test

    def evidence(frames: Frames, aus: tuple[int, ...]) -> Evidence:
        given = model.params, np.isin(run.aus, aus).astype(np.float32)
        grids = score_frames(model.detector, given, frames, network.grad_cam)
        sizes = model.detector.architecture
        return Evidence(aus, frames, spread_over_face(grids, sizes, PICTURE_SIZE))

    def explain(groups: list[tuple[int, ...]]) -> list[Evidence]:
        faces = {aus: samples.showing(test, aus, _FACES_PER_MAP) for aus in groups}
        return [evidence(frames, aus) for aus, frames in faces.items() if len(frames)]

    return (
        explain([(au,) for au in run.aus]) or "No test frame is labelled with an AU as present.",
        explain(samples.common_combinations(test, run.aus))
        or "No two of the model's AUs occur together often enough in the test frames.",
    )

"""The report's sections in order: what each shows, and how to read it."""

from collections.abc import Callable
from typing import Any

from matplotlib.figure import Figure

from audd_jax.analysis import tables
from audd_jax.analysis.figures import charts
from audd_jax.analysis.figures.faces import dropped_regions, evidence_maps, mistaken_faces
from audd_jax.analysis.findings import Findings, Scores
from audd_jax.analysis.page import Panel, Section, Table
from audd_jax.analysis.samples import worst_mistakes
from audd_jax.evaluation.table import cautions

_MISTAKES = 2  # of each kind, for each AU


def build_sections(runs: list[Findings], *, faces: bool) -> list[Section]:
    names = [found.run.name for found in runs]

    def each(finding: str, draw: Callable[[Any, int], Figure | Table]) -> list[Panel]:
        """A figure or a table for every run."""
        values = [getattr(found, finding) for found in runs]
        return [
            Panel(name, value if isinstance(value, str) else draw(value, index), index + 1)
            for index, (name, value) in enumerate(zip(names, values, strict=True))
        ]

    def split(finding: str) -> tuple[dict[str, Any], list[Panel]]:
        """The runs that have it by name, and for the others their reasons."""
        values = {
            found.run.name: getattr(found, finding) or "Nothing was logged." for found in runs
        }
        absent = {name: value for name, value in values.items() if isinstance(value, str)}
        present = {name: value for name, value in values.items() if name not in absent}
        return present, [Panel(*reason) for reason in absent.items()]

    def together(finding: str, draw: Callable[[Any, list[str]], Figure]) -> list[Panel]:
        """One figure for all runs."""
        present, reasons = split(finding)
        return [Panel("", draw(present, names)), *reasons] if present else reasons

    scored, unscored = split("scores")
    return [
        Section(
            "runs",
            "Runs",
            "Each run is shown at the checkpoint that evaluation uses.",
            [Panel("", tables.settings(runs))],
        ),
        Section(
            "f1",
            "F1",
            "One run is one fold, with its frames pooled. The interval and p are those of the "
            "mean, and come from resampling subjects; they do not cover how runs vary with the "
            "seed. “Always present” is what a model that has learnt nothing can score.",
            [*tables.score_panels(scored), *unscored],
            [f"{name}: {text}" for name, of in scored.items() for text in cautions(of.result)],
        ),
        Section(
            "health",
            "Health on the target",
            "No target label is used. Response is how far each logit moves within a person "
            "on the target, against on the source. Variance within people is low when it answers "
            "by who a person is. Health is the product of these and the F1 on the source: it "
            "ranks runs on the same data roughly, and is no estimate of F1.",
            each("health", lambda found, index: tables.health(found, runs[index].run.aus)),
            [f"{name}: {of.warning}" for name, of in split("health")[0].items() if of.warning],
        ),
        Section(
            "training",
            "Training",
            "Everything in metrics.jsonl. Validation F1 is measured on the labelled dataset, and "
            "its dotted line is always answering present. An adversary's curves begin when the "
            "source-only start ends.",
            together("history", charts.training_curves),
        ),
        Section(
            "discrepancy",
            "Domain discrepancy",
            "For each feature of the last transformer block, the gap between its mean on source "
            "faces and on target faces, in percent of the larger (Figure 3 of the AUDD paper). "
            "It passes 100 where the means differ in sign. Lower is more alike, which is not "
            "always better: a model that has collapsed scores low too.",
            each("discrepancy", charts.discrepancies),
        ),
        Section(
            "probe",
            "Domain probe",
            "How well a newly fitted linear classifier tells source from target by each block's "
            "pooled output, on people it was not fitted on (Figure 4). Lower means that less of "
            "the domain is left. Domains whose AU rates differ stay above chance in any model "
            "that detects AUs.",
            together("probe", charts.probes),
        ),
        Section(
            "tsne",
            "t-SNE by AU",
            "Up to 400 test faces, placed by the features that the AU classifier reads and "
            "coloured by their labels (Figure 5). Up to 200 have the AU that they were sampled by. "
            "Distances between clusters mean little.",
            each("embedding", lambda found, index: charts.au_embedding(found, runs[index].run.aus)),
        ),
        Section(
            "tsne-domains",
            "t-SNE by domain",
            "The same features for up to 200 faces of each domain. Mixed colours mean that the "
            "domains are alike there.",
            each("domain_embedding", lambda found, _: charts.group_embedding(found)),
        ),
        Section(
            "tsne-subjects",
            "t-SNE by subject",
            "The same features for up to 200 faces of each of six test subjects. "
            "Mixed colours mean that little of who a person is remains.",
            each("subject_embedding", lambda found, _: charts.group_embedding(found)),
        ),
        Section(
            "grad-cam",
            "Grad-CAM",
            "Where the trunk's last stage holds evidence for an AU; brighter is more (Figure 7). "
            "The test faces are labelled with that AU and drawn at random, whether or not the "
            "model is right about them. Each map has its own scale, and the outline is schematic.",
            each("single_evidence", lambda found, _: evidence_maps(found, faces=faces)),
        ),
        Section(
            "grad-cam-combined",
            "Grad-CAM, combined AUs",
            "The same for the sum of two AUs' logits, for the pairs that most often occur together "
            "in the test frames (Figure 8).",
            each("combined_evidence", lambda found, _: evidence_maps(found, faces=faces)),
        ),
        Section(
            "dropped",
            "Dropped regions",
            "How often each TD-Unit, as last trained, drops the token at each place of a source "
            "face. Red is more often than an even choice, which is white, and blue is less. "
            "Attention mixes tokens, so a token holds more than its own place.",
            each("drops", lambda found, _: dropped_regions(found)),
        ),
        Section(
            "errors",
            "Worst errors",
            "The wrong answers that the model was surest of, each of another person, with the "
            "probability that it gave. Some may be errors in the labels.",
            _mistake_panels(names, scored, faces=faces) + unscored,
        ),
    ]


def _mistake_panels(names: list[str], scored: dict[str, Scores], *, faces: bool) -> list[Panel]:
    pictures, lists = [], []
    for name, scores in scored.items():
        mistakes = worst_mistakes(scores.predictions, _MISTAKES)
        if not any(len(found.frames) for found in mistakes):
            pictures.append(Panel(name, "The model makes no error on the test frames."))
            continue
        if faces:
            pictures.append(Panel(name, mistaken_faces(mistakes, _MISTAKES), names.index(name) + 1))
        lists.append(Panel(f"{name}: the frames", tables.mistake_list(mistakes, folded=faces)))
    return pictures + lists

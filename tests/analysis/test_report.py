"""`audd report` from the command line to the browser."""

import base64
import html
import json
import os
import re
import shutil
import subprocess
from xml.etree import ElementTree

import pandas as pd
import pytest
from PIL import Image

from audd_jax.cli.main import main
from audd_jax.evaluation.evaluate import evaluate
from data_pipelines.importers import manifest, media
from data_pipelines.preparation.prepare import prepare
from tests import needs

# Markup, broken mathtext, a name that legends would hide, and letters that matplotlib's font lacks.
ODD = "_<img src=x onerror=alert(1)> $a^^$ & 顔"
FIGURES = {
    "training",
    "discrepancy",
    "probe",
    "tsne",
    "tsne-domains",
    "tsne-subjects",
    "grad-cam",
    "grad-cam-combined",
    "dropped",
    "errors",
}

# The report allows no script, so a page around it does the looking.
INSPECTOR = """<!doctype html><meta charset="utf-8"><pre id="seen"></pre>
<iframe src="report.html" width="1200" height="800"></iframe>
<script>
onload = () => {
  const frame = frames[0], page = frame.document;
  const colours = image => {
    const canvas = new OffscreenCanvas(100, 100).getContext("2d");
    canvas.drawImage(image, 0, 0, 100, 100);
    return new Set(new Uint32Array(canvas.getImageData(0, 0, 100, 100).data.buffer)).size;
  };
  seen.textContent = JSON.stringify({
    images: [...page.images].map(image => [
      image.closest("section").id, image.naturalWidth && colours(image)]),
    requests: frame.performance.getEntriesByType("resource").map(entry => entry.name),
    overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
    cells: [...page.querySelectorAll("td")].map(cell => cell.textContent),
  });
};
</script>"""


def variant(run, folder, **changes):
    shutil.copytree(run, folder, ignore=shutil.ignore_patterns("eval"))
    config = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps(config | changes))
    return folder


def report(*words):
    return main(["report", *map(str, words)])


def section(page, key):
    return re.search(rf'<section id="{key}">.*?</section>', page, re.DOTALL)[0]


def drawings(text):
    return [base64.b64decode(svg) for svg in re.findall(r"svg\+xml;base64,([^\"]+)", text)]


@pytest.fixture(scope="module")
def side_by_side(tiny_run, data_dir, manifests, tmp_path_factory):
    """A folder with report.html: AUDD under odd names, and a run with an unlabelled target."""
    folder = tmp_path_factory.mktemp("report")
    data = shutil.copytree(data_dir, folder / "data")
    pictures = shutil.copytree(manifests["right"].parent, folder / "pictures")
    table = pd.read_csv(pictures / "labels.csv").query("split == 'test'")
    table.assign(subject=ODD + table["subject"]).to_csv(pictures / "labels.csv", index=False)
    prepare(manifest.list_frames(pictures / "labels.csv"), data, "odd", aligned=True)
    prepare(media.list_frames(pictures, fps=0), data, "unlabelled", aligned=True)
    runs = [
        variant(tiny_run, folder / ODD, target="odd"),
        variant(tiny_run, folder / "plain", target="unlabelled", method="cd_unit"),
    ]
    before = sorted(path for run in runs for path in run.rglob("*"))
    assert report(*runs, "--out", folder / "report.html", "--data-dir", data) == 0
    assert sorted(path for run in runs for path in run.rglob("*")) == before
    return folder


@pytest.fixture(scope="module")
def page(side_by_side):
    return (side_by_side / "report.html").read_text(encoding="utf-8")


@pytest.mark.slow
def test_a_browser_draws_every_figure_and_keeps_names_as_text(side_by_side, tmp_path):
    browser = next(filter(None, map(shutil.which, ("chromium", "google-chrome"))), None)
    if browser is None:
        needs.unavailable("needs chromium on PATH")
    (side_by_side / "inspector.html").write_text(INSPECTOR)
    flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-sync"
    flags += " --disable-background-networking --disable-component-update"
    flags += " --allow-file-access-from-files --dump-dom"
    flags += " --no-sandbox" * (hasattr(os, "geteuid") and os.geteuid() == 0)
    address = (side_by_side / "inspector.html").as_uri()
    command = [browser, *flags.split(), f"--user-data-dir={tmp_path}", address]
    dom = subprocess.run(command, capture_output=True, check=True, timeout=600).stdout.decode()
    seen = json.loads(html.unescape(re.search(r'<pre id="seen">(.*?)</pre>', dom, re.DOTALL)[1]))
    assert {key for key, _ in seen["images"]} == FIGURES
    assert min(colours for _, colours in seen["images"]) > 20
    assert (seen["requests"], seen["overflow"]) == ([], 0)
    assert {ODD, f"{ODD}s35"} <= set(seen["cells"])


def test_names_stay_text_in_figures(page):
    (drawing,) = drawings(section(page, "probe"))
    assert {ODD, "plain"} <= set(ElementTree.fromstring(drawing).itertext())


def test_the_page_refers_to_nothing_outside_itself(page, side_by_side):
    whole = page + b"".join(drawings(page)).decode()
    links = re.findall(r'(?:src|href)="(.{5})', whole)
    assert {link[0] if link[0] == "#" else link for link in links} == {"#", "data:"}
    assert str(side_by_side) not in whole


def test_f1_is_what_eval_gives(page, side_by_side):
    result = evaluate(side_by_side / "plain", data_dir=side_by_side / "data")
    row = "".join(f"<td>{f1:.1f}</td>" for f1 in [*result["f1"].values(), result["mean_f1"]])
    assert f"plain</td>{row}" in section(page, "f1")
    assert "on left test" in section(page, "f1")
    assert "Paired" not in page  # the two were tested on different frames


def test_a_method_without_token_units_says_so(page):
    assert len(drawings(section(page, "dropped"))) == 1
    assert "Method cd_unit drops no tokens" in section(page, "dropped")
    assert len(drawings(section(page, "discrepancy"))) == 2  # needs no target labels


@pytest.mark.slow
def test_no_faces_with_figure_files_over_an_earlier_report(
    side_by_side, tiny_run, tmp_path, monkeypatch
):
    monkeypatch.delattr("audd_jax.analysis.figures.faces.model_view")  # no picture can be read
    run = variant(tiny_run, tmp_path / "run", target="", method="source")
    out = shutil.copy(side_by_side / "report.html", tmp_path / "report.html")
    assert report(run, "--out", out, "--no-faces", "--figures", tmp_path / "figures") == 0
    page = out.read_text(encoding="utf-8")
    assert "holds pictures of faces" not in page
    assert "The run has one dataset" in section(page, "probe")
    assert "<table>" in section(page, "errors")
    drawn = {key for key in FIGURES if drawings(section(page, key))}
    assert drawn == {"training", "tsne", "tsne-subjects", "grad-cam", "grad-cam-combined"}
    assert len(list((tmp_path / "figures").iterdir())) == 2 * len(drawn)
    for key in drawn:
        assert (tmp_path / "figures" / f"{key}.pdf").read_bytes().startswith(b"%PDF")
        with Image.open(tmp_path / "figures" / f"{key}.png") as picture:
            assert picture.convert("L").getextrema()[0] < 100


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("{run} --out {tmp}/mine.html", "mine.html exists and is not an earlier report"),
        ("{run} --out {tmp}", "exists and is not an earlier report"),
        ("{run} --out {tmp}/new.html --figures {tmp}", "is not an empty folder"),
        ("{run} {tmp}/typo --out {tmp}/new.html", "typo is not a workdir"),
        ("{run} --out {tmp}/new.html --data-dir {tmp}", "no prepared dataset 'left'"),
        ("{run} --out {tmp}/new.html --split train", "both the training and the test data"),
    ],
)
def test_a_mistake_gets_one_line_and_changes_nothing(words, message, tiny_run, tmp_path, capsys):
    (tmp_path / "mine.html").write_text("<h1>Mine</h1>")
    assert report(*(word.format(run=tiny_run, tmp=tmp_path) for word in words.split())) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
    assert [path.read_text() for path in tmp_path.iterdir()] == ["<h1>Mine</h1>"]

"""docs/tutorial.md as it is written, on videos whose events are known to the frame."""

import json
import re
import shlex
import shutil
import subprocess
from pathlib import Path

import pandas as pd
import pytest

from audd_jax.workdir.exported import open_model
from data_pipelines.storage.dataset import open_dataset
from tests.data.numbered_frames import write
from tests.processes import ROOT
from tests.summaries.interviews import FPS, write_interview
from tests.summaries.made_up import eaf

FRAMES, CODED = 32, 28
INTERVIEWER = {"AU12": [range(2, 7)], "AU43": [], "away": [range(14, 24)]}


def blocks(language):
    page = (ROOT / "docs" / "tutorial.md").read_text()
    return re.findall(rf"```{language}\n(.*?)```", page, re.DOTALL)


def participant(n):
    return {"AU12": [range(10 + n % 3, 23 + n)], "AU43": [range(3 + n, 5 + n)]}


@pytest.mark.slow
def test_the_tutorial(audd, face_models):
    listed, example = blocks("csv")
    people, trials, true = pd.read_csv(write(Path("people.csv"), listed)), [], set()
    for n, (video, face_id, subject, _) in enumerate(people.to_numpy()):
        seats = [participant(n), INTERVIEWER][:: -1 if face_id else 1]
        write_interview(Path(video), FRAMES, *seats, side=96 + 2 * n)
        true |= {
            (video, seat, au, frames.start, frames.stop)
            for seat, person in enumerate(seats)
            for au in ("AU12", "AU43")
            for frames in person[au]
        }
        smiles = [(r.start / FPS, r.stop / FPS, "C") for r in participant(n)["AU12"]]
        tiers = {"AU12": smiles, "coded": [(0, CODED / FPS, "")]}
        write(Path(f"codes/{subject}.eaf"), eaf(f"{subject}.mp4", tiers))
        trials += [f"{subject},rest,0,0.4,neutral", f"{subject},story,0.4,1.6,funny"]
    write(Path("trials.csv"), "\n".join([example.splitlines()[0], *trials]))

    said = {}
    for line in "".join(blocks("sh")).replace("\\\n", "").splitlines():
        _, *words = shlex.split(line)
        few_steps = ["--config.steps=6", "--config.batch_size=8"] * (words[0] == "train")
        said[" ".join(words[:2])] = audd(*words, *few_steps)
        if words[0] == "summarise":  # of the shipped model, and then of the fine-tuned one
            events = pd.read_csv("summary/events.csv").query("au in ('AU12', 'AU43')")
            events[["onset", "offset"]] = (FPS * events[["onset", "offset"]]).round()
            found = events[["input", "face_id", "au", "onset", "offset"]].to_numpy().tolist()
            assert sorted(map(tuple, found)) == sorted(true)

    agreement = pd.read_csv("agreement/agreement.csv", index_col="au").loc["AU12"]
    assert agreement[["kappa", "kappa_low", "f1", "event_f1"]].tolist() == [1, 1, 100, 100]
    assert agreement["both"] + agreement["neither"] == CODED * len(people)
    assert "Recordings: 1." in said["agree tuned.csv"]
    assert len(list(Path().glob("*/pictures/*.png"))) == 2 * len(people)

    coded = open_dataset(Path("data"), "coded")
    assert coded.frames["frame"].max() <= CODED
    for (subject, frame), [label] in zip(
        coded.frames[["subject", "frame"]].to_numpy(), coded.labels, strict=True
    ):
        assert label == (frame - 1 in participant(int(subject[1:]) - 1)["AU12"][0])
    # A perfect score on every frame shows that the crops are the participants'.
    audd("eval", "builtin", "--dataset=coded", "--split=all", "--out=everyone")
    result = json.loads(Path("everyone/coded-all.json").read_text())
    assert (result["f1"]["AU12"], result["frames"]) == (100, len(coded.frames))

    before, after = (
        open_model(name).thresholds.values for name in ("builtin", "models/calibrated")
    )
    assert [k for k in range(len(before)) if before[k] != after[k]] == [5]  # AU12
    assert "inflated" in audd(
        "eval", "models/calibrated", "--dataset=coded", "--split=all", fails=True
    )

    exec(blocks("python")[0], names := {})
    shares = names["smiles"].set_index(["condition", "subject"])["share"]
    expected = [len(participant(n)["AU12"][0]) / 24 for n in range(len(people))]
    assert shares["funny"].tolist() == pytest.approx(expected, abs=1e-5)
    assert shares["neutral"].tolist() == [0] * len(people)
    gone = pd.read_csv("summary/summary.csv").query("au == 'AU12' and scorable_share < 1")
    assert gone["scorable_seconds"].tolist() == [14 / FPS] * len(people)
    if shutil.which("Rscript"):
        script = write(Path("analyse.R"), blocks("r")[0])
        printed = subprocess.run(["Rscript", script], capture_output=True, text=True, check=True)
        assert float(re.search(r"funny +(\S+)", printed.stdout)[1]) == pytest.approx(
            shares["funny"].mean(), abs=1e-5
        )

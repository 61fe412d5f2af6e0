"""Miniatures of each dataset as it is shipped, with every known trap.

`bp4d`, `bp4d_plus`, `disfa` and `gft` each fill a folder for `audd prepare`, with subjects in all
three parts or splits. Every picture shows the number of the label that belongs to it, and every
label is `truth` of its subject, sequence, frame and AU. Preparing them needs the face models.
"""

import hashlib
import zipfile
from dataclasses import dataclass, field
from pathlib import Path

from data_pipelines.aus import UNKNOWN
from tests.data.numbered_frames import encode, in_a_scene, numbered_frame, write, write_video

BP4D_AUS = (1, 2, 4, 5, 6, 7, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 22, 23, 24, 27)
BP4D_PLUS_AUS = (*BP4D_AUS, *range(28, 40))
DISFA_AUS = (1, 2, 4, 5, 6, 9, 12, 15, 17, 20, 25, 26)
GFT_AUS = (1, 2, 4, 6, 7, 10, 12, 14, 15, 17, 23, 24)


@dataclass
class Miniature:
    """The folder, and what preparing it should give. Keys are (subject, sequence, frame)."""

    folder: Path
    aus: tuple[int, ...]
    splits: dict[str, str]
    labels: dict[tuple[str, str, int], list[int]] = field(default_factory=dict)
    left_out: dict[tuple[str, str, int], str] = field(default_factory=dict)

    def leave_out(self, key, reason):
        del self.labels[key]
        self.left_out[key] = reason


def noise(*key):
    return hashlib.sha256(repr(key).encode()).digest()[0]


def truth(subject, sequence, frame, au):
    value = noise(subject, sequence, frame, au)
    return UNKNOWN if value < 12 else value % 2


def intensity(subject, frame, au):
    return noise(subject, frame, au) % 6


def picture(subject, sequence, frame):
    return in_a_scene(numbered_frame(frame, f"{subject}/{sequence}"))


def occurrence_csv(miniature, subject, task, frames, first_cell, columns):
    """9 is unknown, and the second frame is flagged as unusable in column 99."""
    lines = [[first_cell, *columns, 99]]
    for frame in frames:
        labels = {au: truth(subject, task, frame, au) for au in miniature.aus}
        flagged = frame == frames[1]
        cells = [9 if labels.get(au, UNKNOWN) == UNKNOWN else labels[au] for au in columns]
        lines.append([frame, *cells, int(flagged)])
        miniature.labels[subject, task, frame] = [
            UNKNOWN if flagged else label for label in labels.values()
        ]
    return "".join(",".join(map(str, line)) + "\n" for line in lines)


def bp4d(folder, layout="full", frames=6):
    """`layout` is "full" (images from 0), "fera" (coded frames only) or "from_1"."""
    miniature = Miniature(folder, BP4D_AUS, {"F001": "part1", "M002": "part2", "F004": "part3"})
    images = folder / ("BP4D-training" if layout == "fera" else "Sequences(2D+3D)")
    labels = folder / {"full": "AUCoding/AU_OCC", "fera": "AUCoding/AUCoding"}.get(
        layout, "AUCoding"
    )
    sequences = [("F001", "T1", 2440, 4), ("F001", "T2", 8, 0), ("M002", "T8", 97, 3)]
    for subject, task, start, padding in [*sequences, ("F004", "T3", 1, 4)]:
        coded = range(start, start + frames)
        table = occurrence_csv(miniature, subject, task, coded, 0, range(1, 28))
        write(labels / f"{subject}_{task}.csv", table)
        shown = coded if layout == "fera" else {1, *coded, max(start - 1, 1), coded[-1] + 1}
        for frame in shown:
            stem = images / subject / task / str(frame - (layout == "full")).zfill(padding)
            write(stem.with_suffix(".jpg"), picture(subject, task, frame))
            write(stem.with_suffix(".wrl"), "#VRML V2.0 utf8")
    write(labels / ".DS_Store", b"\0\0\0\1Bud1")
    write(labels / "._F001_T1.csv", b"\0\5\26\7")
    write(images / "F001/T1/._2441.jpg", b"\0\5\26\7")
    write(folder / "AUCoding/AU_INT/AU06/F001_T1_AU06.csv", "2440,3\n")
    write(folder / "AUCoding/AU Intensity Codes3.0/AU12/F001_T1.csv", "2440,4\n")

    last = 2440 + frames - 1
    write(images / f"F001/T1/{last - (layout == 'full')}.jpg", picture("F001", "T1", last) * 0)
    miniature.leave_out(("F001", "T1", last), "no face")
    return miniature


def bp4d_plus(folder, zipped=True, frames=6):
    splits = {"F003": "part1", "F001": "part2", "F041": "part2", "M004": "part3"}
    miniature = Miniature(folder, BP4D_PLUS_AUS, splits)
    for subject, task, start in [
        ("F003", "T1", 1),
        ("F001", "T6", 98),
        ("F041", "T7", 5),
        ("M004", "T8", 1200),
    ]:
        coded = range(start, start + frames)
        table = occurrence_csv(miniature, subject, task, coded, 1, BP4D_PLUS_AUS)
        write(folder / f"AUCoding/AU_OCC/{subject}_{task}.csv", table)
        missing = {"F001": coded[2], "F041": coded[-1]}.get(subject)
        shown = {1, *coded, *([] if subject == "F041" else [coded[-1] + 1])} - {missing}
        members = {f"{subject}/T2/0000.jpg": encode(picture(subject, "T2", 1))}
        for frame in sorted(shown, reverse=True):
            members[f"{subject}/{task}/{frame - 1:04d}.jpg"] = encode(picture(subject, task, frame))
            members[f"{subject}/{task}/{frame - 1:04d}.wrl"] = b"#VRML V2.0 utf8"
        if missing:
            miniature.leave_out((subject, task, missing), "image missing")
        write_members(folder / "2D+3D", subject, members, zipped)
        thermal = {f"{subject}/{task}/{start:04d}.jpg": encode(picture(subject, "heat", 0))}
        write_members(folder / "Thermal", subject, thermal, zipped)
        write(folder / f"2DFeatures/{subject}_{task}.mat", b"MATLAB")
    return miniature


def write_members(folder, subject, members, zipped):
    if not zipped:
        for name, content in members.items():
            write(folder / name, content)
        return
    folder.mkdir(exist_ok=True)
    with zipfile.ZipFile(folder / f"{subject}.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)


def disfa(folder, frames=8):
    """The right camera's frames carry the tag of `SUBJECT/right`."""
    splits = {"SN001": "part1", "SN010": "part1", "SN006": "part2", "SN003": "part3"}
    miniature = Miniature(folder, DISFA_AUS, splits)
    for subject in splits:
        coded = range(1, frames + (subject != "SN010"))
        for au in DISFA_AUS:
            lines = "".join(f"{frame},{intensity(subject, frame, au)}\n" for frame in coded)
            write(folder / f"ActionUnit_Labels/{subject}/{subject}_au{au}.txt", lines)
        for frame in coded:
            labels = [int(intensity(subject, frame, au) >= 2) for au in DISFA_AUS]
            miniature.labels[subject, subject, frame] = labels
        filmed = range(1, frames + (subject != "SN006"))
        suffix = "Comp" if subject == "SN003" else "comp"
        left = folder / f"Videos_LeftCamera/LeftVideo{subject}_{suffix}.avi"
        write_video(left, [picture(subject, subject, frame) for frame in filmed])
        right = folder / f"Video_RightCamera/RightVideo{subject}_Comp.avi"
        write_video(right, [picture(subject, "right", frame) for frame in filmed])
    miniature.leave_out(("SN006", "SN006", frames), "image missing")
    return miniature


def gft(folder, frames=8, first_frame=1, frame_column=True):
    """Each subject's header spells the AUs another way."""
    miniature = Miniature(folder, GFT_AUS, {"001A": "train", "005B": "val", "028C": "test"})
    for subject, spelling, unknown, container in [
        ("001A", "AU{}", "9", "mp4"),
        ("005B", "AU{:02d}", "", "avi"),
        ("028C", "{}", "999", "mov"),
    ]:
        lines = [["frame", *map(spelling.format, GFT_AUS)]]
        for frame in range(1, frames + 1):
            labels = [truth(subject, subject, frame, au) for au in GFT_AUS]
            miniature.labels[subject, subject, frame] = labels
            cells = [unknown if label == UNKNOWN else label for label in labels]
            lines.append([frame - 1 + first_frame, *cells])
        table = "".join(",".join(map(str, line[not frame_column :])) + "\n" for line in lines)
        write(folder / f"Occurrence/{subject}_occ.csv", table)
        write(folder / f"Intensity/{subject}_int.csv", "frame,AU1,AU6\n1,3,4\n")
        images = [picture(subject, subject, frame) for frame in range(1, frames + 1)]
        write_video(folder / f"Video/{subject}.{container}", images, rate=30)
    return miniature


def peer_lists(folder, peer, dataset, frames=3):
    """The miniature, and the arguments of `audd prepare lists`. `peer` is "me_graph" or "jaa"."""
    is_bp4d = dataset == "BP4D"
    subjects = ("F001", "M002", "F004") if is_bp4d else ("SN001", "SN006", "SN003")
    aus = GFT_AUS if is_bp4d else (1, 2, 4, 6, 9, 12, 25, 26)
    miniature = Miniature(folder, aus, {name: f"part{k}" for k, name in enumerate(subjects, 1)})
    lines = {}
    for subject in subjects:
        sequence, start = ("T1", 111) if is_bp4d else (subject, 1)
        for frame in range(start, start + frames):
            stem = f"{subject}/T1/{frame:04d}" if is_bp4d else f"{subject}/{frame - 1}"
            path = f"{dataset}/{stem}.jpg" if peer == "jaa" else f"{stem}.png"
            write(folder / "img" / path, numbered_frame(frame, f"{subject}/{sequence}"))
            labels = [noise(subject, frame, au) % 2 for au in aus]
            miniature.labels[subject, sequence, frame] = labels
            lines.setdefault(subject, []).append((path, " ".join(map(str, labels))))
    if peer == "jaa":
        names = [(f"{n}_path", f"{n}_AUoccur") for n in ("combine_1_2", "part3")]
    else:
        names = [(f"{n}_img_path_fold1", f"{n}_label_fold1") for n in ("train", "test")]
    files, newline = [], "\r\n" if peer == "jaa" else "\n"
    for pair, listed in zip(names, (subjects[:2], subjects[2:]), strict=True):
        for column, name in enumerate(pair):
            text = "".join(line[column] + newline for subject in listed for line in lines[subject])
            files.append(write(folder / f"{dataset}_{name}.txt", text))
    return miniature, [*files, "--images", folder / "img", "--aus", ",".join(map(str, aus))]

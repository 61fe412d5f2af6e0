"""Tables of frames and coders' files, written without the code that is under test."""

import json
from xml.sax.saxutils import quoteattr

import numpy as np
import pandas as pd

LEVELS = {".": 0.01, "-": 0.4, "#": 0.9, "^": 0.99, "?": np.nan}  # the threshold is 0.5


def frames(video, fps=10, face_id=0, **aus):
    """One person's rows. Each AU is a list of probabilities, or a character for each frame."""
    table = pd.DataFrame({au: [LEVELS.get(v, v) for v in values] for au, values in aus.items()})
    decisions = (table >= 0.5).astype("Int8").where(table.notna()).add_suffix("_c")
    keys = {"input": video, "frame": table.index + 1, "face_id": face_id}
    keys |= {"timestamp": (table.index / fps).to_numpy().round(6), "success": 1, "profile": 0}
    box = {"face_x": 10 + 100 * face_id, "face_y": 10, "face_width": 50, "face_height": 50}
    return pd.DataFrame(keys | box).join(table).join(decisions)


def write_table(path, *people, note=True, errors=None):
    table = pd.concat(people).sort_values(["input", "frame"], kind="stable")
    path.parent.mkdir(parents=True, exist_ok=True)
    table.to_csv(path, index=False)
    if note:
        thresholds = dict.fromkeys(table.filter(regex=r"^AU\d+$"), 0.5)
        unused = ["precision", "aligned", "face", "people", "counts", "overlay"]
        content = dict.fromkeys([*unused, "model_sha256", "inputs_sha256", "table_sha256"])
        content |= {"format_version": 1, "model": "made-up", "version": "1", "errors": errors or {}}
        content |= {"thresholds": thresholds}
        path.with_name(f"{path.name}.json").write_text(json.dumps(content))
    return path


def eaf(video, tiers, origin=0, **attributes):
    """The text of an ELAN 3.0 file.

    A tier is a list of (start, end, value) in seconds, or for a dependent tier of values, one for
    each annotation of its parent. `attributes` maps an attribute to its value in some tiers.
    """
    slots, body, ids = [], [], {}
    for name, annotations in tiers.items():
        own = {key: values[name] for key, values in attributes.items() if name in values}
        more = "".join(f" {key}={quoteattr(value)}" for key, value in own.items())
        body.append(f'<TIER LINGUISTIC_TYPE_REF="t" TIER_ID={quoteattr(name)}{more}>')
        for k, annotation in enumerate(annotations):
            ids[name, k] = f"a{len(ids) + 1}"
            if "PARENT_REF" in own:
                kind, value = "REF", annotation
                links = f'ANNOTATION_REF="{ids[own["PARENT_REF"], k]}"'
            else:
                kind, (*times, value) = "ALIGNABLE", annotation
                slots += [round(1000 * time) for time in times]
                links = f'TIME_SLOT_REF1="ts{len(slots) - 1}" TIME_SLOT_REF2="ts{len(slots)}"'
            body.append(
                f'<ANNOTATION><{kind}_ANNOTATION ANNOTATION_ID="{ids[name, k]}" {links}>'
                f"<ANNOTATION_VALUE>{value}</ANNOTATION_VALUE></{kind}_ANNOTATION></ANNOTATION>"
            )
        body.append("</TIER>")
    order = (f'<TIME_SLOT TIME_SLOT_ID="ts{k}" TIME_VALUE="{t}"/>' for k, t in enumerate(slots, 1))
    return f"""<?xml version="1.0" encoding="UTF-8"?>
<ANNOTATION_DOCUMENT AUTHOR="" DATE="2026-01-01T00:00:00+00:00" FORMAT="3.0" VERSION="3.0"
 xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance" xsi:noNamespaceSchemaLocation="EAFv3.0.xsd">
<HEADER MEDIA_FILE="" TIME_UNITS="milliseconds">
<MEDIA_DESCRIPTOR MEDIA_URL="file:///C:/sound.wav" MIME_TYPE="audio/x-wav"/>
<MEDIA_DESCRIPTOR MEDIA_URL="file:///C:/study/{video}" RELATIVE_MEDIA_URL="../videos/{video}"
 MIME_TYPE="video/mp4" TIME_ORIGIN="{origin}"/></HEADER>
<TIME_ORDER>{"".join(order)}</TIME_ORDER>{"".join(body)}
<LINGUISTIC_TYPE LINGUISTIC_TYPE_ID="t" TIME_ALIGNABLE="true"/></ANNOTATION_DOCUMENT>"""

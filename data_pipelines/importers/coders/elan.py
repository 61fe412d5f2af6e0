"""ELAN's `.eaf` files: a tier for each AU, or tiers whose annotations are FACS codes."""

import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from urllib.parse import unquote

from pympi.Elan import Eaf

from data_pipelines.errors import UserError, first_line
from data_pipelines.importers.coders.facs import (
    NEUTRAL,
    WORDS,
    Code,
    Mark,
    in_words,
    is_modifier,
    modified,
    parse_codes,
)
from data_pipelines.importers.coders.reading import Reading
from data_pipelines.importers.tables import check_file, heading

SUFFIX = ".eaf"
_ONE_AU = re.compile(r"\b(?:([lr]) )?au ?([lr])?([0-9]{1,2})(?: ?(l|r|left|right))?\b")
_SEVERAL_AUS = re.compile(r"au ?[0-9]{1,2}( ?\+ ?(au ?)?[0-9]{1,2})+", re.IGNORECASE)
_FACS_TIER = re.compile(r"\b(facs|aus?|action units?|coded)\b")
_OTHER_TIER = re.compile(r"\b(trial|condition|block|task|phase|stimul|comment|note)")
# Start and end in milliseconds, the value, and the value of the annotation that it depends on.
Annotation = tuple[int | None, int | None, str, str]


def read_elan(path: Path, reading: Reading) -> None:
    check_file(path)
    try:
        eaf = Eaf(path, suppress_version_warning=True)
        tiers = {name: list(_annotations(eaf, name)) for name in eaf.get_tier_names()}
        written, origin = _media(eaf)
    except Exception as error:  # pympi raises a plain Exception for bad XML
        raise UserError(
            f"{path}: is no ELAN file ({first_line(error)}); open it in ELAN and save it again"
        ) from None
    if not (video := reading.video(written, path)):
        return
    for tier, annotations in tiers.items():
        own = eaf.get_parameters_for_tier(tier)
        parent = own.get("PARENT_REF") or ""
        above = eaf.get_parameters_for_tier(parent) if parent in tiers else {}
        person, coder = (
            (own.get(key) or above.get(key) or "").strip() for key in ("PARTICIPANT", "ANNOTATOR")
        )
        # "AU12" and "AU12 intensity" are one coding.
        mark = Mark(0, 0, Code(0), video, person, coder, parent or tier, str(path), "")
        values = [value for _, _, value, _ in annotations]
        grades_parent = bool(own_parents := [each[3] for each in annotations if each[3]]) and (
            all(map(is_modifier, values)) and _holds_facs(parent, own_parents)
        )
        aus = _aus_of(tier) or (_aus_of(parent) if all(map(is_modifier, values)) else [])
        state = _state_of(tier)
        if not (aus or state or grades_parent or _holds_facs(tier, values)):
            reading.not_facs[f"tier '{tier}'"] = None
            continue
        # Even when empty, it shows that the coder looked for its AUs.
        reading.marks += [mark._replace(code=au) for au in aus]
        for start, end, value, parents_value in annotations:
            place = f"{path}, tier '{tier}'" + (f" at {start / 1000:g} s" if start else "")
            if aus:
                codes = [_on_its_own_tier(au, value, place) for au in aus]
            elif state:  # here "1" is the coder's name for a stretch, and no AU
                codes = [in_words(value) or state]
            elif grades_parent:
                codes = [modified(one, value, place) for one in parse_codes(parents_value, place)]
            elif not (codes := parse_codes(value or tier, place)) and value:
                reading.not_facs[f"'{value}'"] = None
            for code in codes:
                if start is None or end is None:
                    raise UserError(f"{place}: '{value}' has no time; align it in ELAN")
                first, last = (start + origin) / 1000, (end + origin) / 1000
                reading.marks.append(mark._replace(start=first, end=last, code=code, place=place))


def _annotations(eaf: Eaf, tier: str) -> Iterator[Annotation]:
    for start, end, value, *parent in eaf.get_annotation_data_for_tier(tier):
        yield start, end, value.strip(), "".join(parent).strip()


def _media(eaf: Eaf) -> tuple[str, int]:
    """Returns the first linked video, and the milliseconds into it at which ELAN's time begins."""
    for media in eaf.media_descriptors:
        if not media.get("MIME_TYPE", "").startswith("audio"):
            url = media.get("RELATIVE_MEDIA_URL") or media["MEDIA_URL"]
            return unquote(re.sub("^file:(//)?", "", url)), int(media.get("TIME_ORIGIN", 0))
    return "", 0


def _aus_of(tier: str) -> list[Code]:
    """Returns the AUs that a tier is named for, as `AU12`, `child_AU12_L` and `AU1+2` are."""
    if several := _SEVERAL_AUS.search(tier):
        return [Code(int(au)) for au in re.findall("[0-9]+", several[0])]
    found = _ONE_AU.findall(heading(tier))
    if len(found) != 1:
        return []
    before, inside, au, after = found[0]
    return [Code(int(au), (before or inside or after)[:1].upper())]


def _state_of(tier: str) -> Code | None:
    """Returns the code of a tier named `coded` or `unscorable`. `neutral` may be a condition."""
    au = WORDS.get(heading(tier), NEUTRAL)
    return None if au == NEUTRAL else Code(au)


def _on_its_own_tier(au: Code, value: str, place: str) -> Code:
    """On the tier of AU4, `4` is that AU and not an intensity."""
    with suppress(UserError):
        if same := [code for code in parse_codes(value, place) if code.au == au.au]:
            return same[0]._replace(side=same[0].side or au.side)
    return modified(au, value, place)


def _holds_facs(tier: str, values: list[str]) -> bool:
    """Numbers alone make no tier FACS: those of a tier of trials would be read as AUs."""
    if _FACS_TIER.search(heading(tier)):
        return True
    filled = [value for value in values if value]
    codes = []
    for value in filled:
        with suppress(UserError):
            codes += [value] * bool(parse_codes(value, ""))
    mostly = 2 * len(codes) >= len(filled) and not all(map(str.isdigit, codes))
    return mostly and not _OTHER_TIER.search(heading(tier))

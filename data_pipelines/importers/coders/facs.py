"""FACS's notation, such as `R12B` and `1+2+5C`, and the marks that coders make with it."""

import re
import unicodedata
from typing import NamedTuple

from data_pipelines.aus import INTENSITIES, UNKNOWN, UNSCORABLE, au_name, described
from data_pipelines.errors import UserError
from data_pipelines.importers.labels import number

NEUTRAL, CODED = 0, -1  # in an AU's place: FACS's AU0, and "the coder went through this stretch"
WORDS = {
    "neutral": NEUTRAL,
    "coded": CODED,
    **dict.fromkeys(
        ["unscorable", "unscoreable", "uncodable", "not coded", "not visible"], UNSCORABLE
    ),
}
_GRADES = {
    **dict.fromkeys(["absent", "no", "false"], 0),
    **dict.fromkeys(["?", "unsure", "unknown", "unscorable", "unscoreable"], UNKNOWN),
}
_SAYS_PRESENT = {"", "x", "yes", "true", "present", "onset", "apex", "offset", "none", "na"}
_SIDES = {"left": "L", "right": "R", "both": "", "bilateral": "", "unilateral": "U"}
_BETWEEN = re.compile(r"\s*[+,;&/]\s*|\s+(?=AU[\s._-]*[LR]?[0-9])", re.IGNORECASE)
# Before the number stand L and R, U for one side, A for uneven, and T and B for one lip.
_CODE = re.compile(
    r"(?:(?P<outer>[LR])[\s_-]?(?=AU))?(?P<prefix>A[UD][\s._-]*)?(?P<side>[LRUATB])?"
    r"(?P<au>[0-9]{1,2})(?:\.0)?(?![0-9])(?P<rest>.*)",
    re.IGNORECASE | re.DOTALL,
)
_AFTER_A_NAME = re.compile(r"[^()0-9]+\((AU[^()]*[0-9][^()]*)\)", re.IGNORECASE)  # Smile (AU12)
_MODIFIER = re.compile(r"(?P<side>[LR])?(?P<letter>[A-E])?(?P<after>[LR])?", re.IGNORECASE)


class Code(NamedTuple):
    au: int
    side: str = ""
    intensity: int | None = None  # 1 to 5, 0 for absent, UNKNOWN, or None for simply present


class Mark(NamedTuple):
    start: float  # seconds into the video
    end: float
    code: Code
    video: str  # as `Videos.find` names it
    person: str  # as the coder named them, if at all
    coder: str  # what tells two codings in one file apart: an annotator, an observation
    tier: str
    file: str
    place: str  # for messages


def parse_codes(text: str, place: str) -> list[Code]:
    """Returns nothing for text that is not FACS. A slip in a code must not pass for absence."""
    codes: list[Code] = []
    plain = unicodedata.normalize("NFKC", text).strip()
    if (found := _AFTER_A_NAME.fullmatch(plain)) and not in_words(plain):
        plain = found[1]
    for part in _BETWEEN.split(plain):
        if named := in_words(part):
            codes.append(named)
        elif found := _CODE.fullmatch(part):
            codes += _code(found, text, place)
        elif re.match(r"AU(\b|[\d_])|[0-9]{3,}\w?$", part, re.IGNORECASE):
            raise _no_code(text, place)
        elif codes and is_modifier(part):
            codes[-1] = modified(codes[-1], part, place)
    return codes


def in_words(text: str) -> Code | None:
    """Returns the code of a text that begins with a word such as "coded" or "unscorable"."""
    said = " ".join(_words(text))
    return next((Code(au) for key, au in WORDS.items() if f"{said} ".startswith(f"{key} ")), None)


def is_modifier(text: str) -> bool:
    """Tells whether the text says no more than an intensity, a side or "present"."""
    return all(_apply(Code(NEUTRAL), word) for word in _words(text))


def modified(code: Code, text: str, place: str) -> Code:
    """Returns the code with the intensity and side that another cell or tier gives it."""
    for word in _words(text):
        if not (changed := _apply(code, word)):
            raise UserError(
                f"{place}: '{text}' is no intensity or side of {au_name(code.au)}; write A to E, "
                "L or R, 0 for absent or ? for unsure"
            )
        code = changed
    return code


def _code(found: re.Match[str], text: str, place: str) -> list[Code]:
    code = Code(int(found["au"]), (found["outer"] or found["side"] or "").upper())
    rest = found["rest"]
    if re.search("[0-9]", rest) and (found["prefix"] or not re.search(r"[^\W\d]{3}", rest)):
        raise _no_code(text, place)
    words = _words(rest)
    others = [word for word in words if not _apply(code, word)]
    if others and re.match(r"[^\W_]", rest) and words[0] in others and len(words[0]) < 3:
        raise _no_code(text, place)  # 12Q
    # "AU12 smile" and "12 Lip corner puller" are codes, and "3 times" and "50%" are not.
    is_its_name = set(others) <= set(_words(described(au_name(code.au))))
    if not found["prefix"] and not (is_its_name and re.fullmatch(r"[\w\s()?.:-]*", rest)):
        return []
    for word in words:
        code = _apply(code, word) or code
    return [code]


def _words(text: str) -> list[str]:
    return re.findall(r"[0-9][0-9.,]*|[^\W\d_]+|\?", text.lower())


def _apply(code: Code, word: str) -> Code | None:
    if word in _SAYS_PRESENT:
        return code
    if word in _GRADES:
        return code._replace(intensity=_GRADES[word])
    if word in _SIDES:
        return code._replace(side=_SIDES[word])
    if number(word) in range(len(INTENSITIES) + 1):
        return code._replace(intensity=int(number(word)))
    if not (found := _MODIFIER.fullmatch(word.upper())):
        return None
    intensity = INTENSITIES.index(found["letter"]) + 1 if found["letter"] else code.intensity
    return Code(code.au, found["side"] or found["after"] or code.side, intensity)


def _no_code(text: str, place: str) -> UserError:
    return UserError(f"{place}: '{text}' is no FACS code; write it like AU12, R12B or 1+2+5C")

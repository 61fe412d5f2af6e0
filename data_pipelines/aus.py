"""How Action Units and their labels are written."""

UNKNOWN = -1  # a label is 1 (present), 0 (absent) or this
# FACS's codes for what cannot be seen.
BROWS_HIDDEN, EYES_HIDDEN, MOUTH_HIDDEN, FACE_HIDDEN = 70, 71, 72, 73
UNSCORABLE = 74
INTENSITIES = "ABCDE"  # FACS's letters for 1 to 5
# The AUs that each of those leaves unknown.
HIDDEN_BY = {
    BROWS_HIDDEN: {1, 2, 4},
    EYES_HIDDEN: {5, 6, 7, *range(41, 47), *range(61, 67)},
    MOUTH_HIDDEN: set(range(8, 40)),
    FACE_HIDDEN: set(range(1000)),
    UNSCORABLE: set(range(1000)),
}
# What the Facial Action Coding System calls them.
_NAMES = {
    1: "Inner brow raiser",
    2: "Outer brow raiser",
    4: "Brow lowerer",
    5: "Upper lid raiser",
    6: "Cheek raiser",
    7: "Lid tightener",
    9: "Nose wrinkler",
    10: "Upper lip raiser",
    11: "Nasolabial deepener",
    12: "Lip corner puller",
    13: "Sharp lip puller",
    14: "Dimpler",
    15: "Lip corner depressor",
    16: "Lower lip depressor",
    17: "Chin raiser",
    18: "Lip pucker",
    19: "Tongue show",
    20: "Lip stretcher",
    22: "Lip funneler",
    23: "Lip tightener",
    24: "Lip pressor",
    25: "Lips part",
    26: "Jaw drop",
    27: "Mouth stretch",
    28: "Lip suck",
    43: "Eyes closed",
    45: "Blink",
    BROWS_HIDDEN: "Brows not visible",
    EYES_HIDDEN: "Eyes not visible",
    MOUTH_HIDDEN: "Lower face not visible",
    FACE_HIDDEN: "Entire face not visible",
}


def au_name(number: int) -> str:
    return f"AU{number:02d}"


def described(au: str) -> str:
    """Returns `AU12` as `AU12 Lip corner puller`."""
    return f"{au} {_NAMES.get(int(au.removeprefix('AU')), '')}".strip()

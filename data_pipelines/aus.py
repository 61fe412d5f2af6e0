"""How Action Units and their labels are written."""

UNKNOWN = -1  # a label is 1 (present), 0 (absent) or this


def au_name(number: int) -> str:
    return f"AU{number:02d}"

"""The error that a user can put right."""

import re

# Control characters, and those that break a line or reverse the text after them.
_CONTROLS = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


class UserError(Exception):
    """A mistake in input or settings. The message is one line: the file, the place, the remedy."""

    def __str__(self) -> str:
        return escaped(super().__str__())


def escaped(text: str) -> str:
    """Spells out what a terminal would obey, as a name from a file or a table may hold it."""
    return _CONTROLS.sub(lambda found: ascii(found[0])[1:-1], text)


def first_line(error: BaseException) -> str:
    """Of a library's message, to quote in one of ours."""
    return str(error).partition("\n")[0][:300]

"""The error that a user can put right."""


class UserError(Exception):
    """A mistake in input or settings. The message is one line: the file, the place, the remedy."""


def first_line(error: BaseException) -> str:
    """Of a library's message, to quote in one of ours."""
    return str(error).partition("\n")[0][:300]

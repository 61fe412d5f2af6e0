"""The error that a user can put right."""


class UserError(Exception):
    """A mistake in input or settings. The message is one line: the file, the place, the remedy."""

"""Why a photo or video gives no picture. Callers that go on to the next file catch these."""

from data_pipelines.errors import UserError

MAX_PIXELS = 200_000_000


class Unreadable(UserError):
    """The file is damaged, cut short, or in a format that we can't decode."""


class TooLarge(Unreadable):
    def __init__(self, name: object) -> None:
        super().__init__(f"{name}: more than {MAX_PIXELS // 10**6} megapixels; shrink it first")


class Locked(Unreadable):
    def __init__(self, folder: object) -> None:
        super().__init__(f"{folder}: this folder can't be opened; check its permissions")

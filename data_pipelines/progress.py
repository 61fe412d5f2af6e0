"""Progress bars, for a person who is watching and for no log."""

import sys
import threading
from collections.abc import Iterable
from typing import Any

from tqdm import tqdm


class _Bar(tqdm):
    # tqdm's own lock starts a helper process, which fills the log with warnings after a kill.
    _lock = threading.RLock()


def say(message: str) -> None:
    """Prints a line on stderr, above any bars."""
    _Bar.write(message, file=sys.stderr)


def is_watched() -> bool:
    """Tells whether stderr is a terminal or a notebook, where a bar is redrawn in place."""
    return sys.stderr.isatty() or "ipykernel" in sys.modules


def progress_bar(
    items: Iterable[Any] | None, title: str, total: int | None = None, **options: Any
) -> tqdm:
    """Takes tqdm's options. By default the bar appears after two seconds, and goes when done."""
    options = {"delay": 2, "leave": False} | options
    hidden = options.pop("disable", False) or not is_watched()
    return _Bar(items, title, total, disable=hidden, **options)

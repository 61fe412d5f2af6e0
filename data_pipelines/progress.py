"""Progress bars, for a person who is watching and for no log."""

import sys
from collections.abc import Iterable
from typing import Any

from tqdm import tqdm


def is_watched() -> bool:
    """Tells whether stderr is a terminal or a notebook, where a bar is redrawn in place."""
    return sys.stderr.isatty() or "ipykernel" in sys.modules


def progress_bar(
    items: Iterable[Any] | None, title: str, total: int | None = None, **options: Any
) -> tqdm:
    """Takes tqdm's options. By default the bar appears after two seconds, and goes when done."""
    options = {"delay": 2, "leave": False} | options
    hidden = options.pop("disable", False) or not is_watched()
    return tqdm(items, title, total, disable=hidden, **options)

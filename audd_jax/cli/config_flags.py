"""`--config.KEY=VALUE` flags, which argparse cannot declare in advance."""

from collections.abc import Sequence

from data_pipelines.errors import UserError

_PREFIX = "--config."


def split_overrides(words: Sequence[str]) -> tuple[list[str], dict[str, str]]:
    """The other words, and the overrides by key."""
    others, overrides = [], {}
    remaining = iter(words)
    for word in remaining:
        if not word.startswith(_PREFIX):
            others.append(word)
            continue
        key, equals, value = word.removeprefix(_PREFIX).partition("=")
        overrides[key] = value if equals else next(remaining, "--")
        if not equals and overrides[key].startswith("--"):
            raise UserError(f"{word} has no value; write {word}=VALUE.")
    return others, overrides

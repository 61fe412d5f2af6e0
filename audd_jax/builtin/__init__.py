"""The shipped models, as exports: the AU detector, and the check for covered and turned faces."""

from pathlib import Path

NAME = "builtin"
DETECTOR, VISIBILITY = (Path(__file__).with_name(folder) for folder in ("detector", "visibility"))

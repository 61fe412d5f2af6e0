"""A run on disk: its record, checkpoints and logs."""

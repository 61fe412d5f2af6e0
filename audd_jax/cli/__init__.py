"""The `audd` command."""

"""The config: its keys and defaults, and how it is loaded."""

"""The config: its keys and defaults, how it is loaded, and what values it accepts."""

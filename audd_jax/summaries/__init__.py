"""From a table of frames to events, summaries and agreement. Nothing here imports JAX."""

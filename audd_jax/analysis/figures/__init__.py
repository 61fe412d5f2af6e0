"""Matplotlib figures. They draw what was measured, and never run a model."""

"""The optimiser, the pmapped step and the one loop."""

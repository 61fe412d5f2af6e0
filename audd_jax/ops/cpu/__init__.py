"""Kernels for XLA:CPU, each tested against the plain operation."""

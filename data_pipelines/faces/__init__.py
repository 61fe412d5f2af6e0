"""Detect a face, fit its mesh, cut its aligned crop. Datasets and inference share all three."""

"""Pretrained checkpoints as Flax parameters, without PyTorch."""

"""timm checkpoints as Flax parameters, without PyTorch."""

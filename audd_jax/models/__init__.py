"""Flax Linen modules. They take typed fields and know nothing of configs, data or training."""

"""Speed, measured beside PyTorch in one run."""

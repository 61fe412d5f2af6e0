"""Training methods. A new one is a file here and a line in `audd_jax.tables`."""

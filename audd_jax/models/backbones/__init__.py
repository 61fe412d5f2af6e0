"""One file for each backbone, which `audd_jax.tables` names."""

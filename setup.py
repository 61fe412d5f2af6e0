"""The one thing that pyproject.toml cannot say: `configs/` ships as `audd_jax.configs`."""

from setuptools import find_packages, setup

setup(
    packages=[*find_packages(include=["audd_jax*", "data_pipelines*"]), "audd_jax.configs"],
    package_dir={"audd_jax.configs": "configs"},
)

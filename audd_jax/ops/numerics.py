"""Which number types the products use. Parameters and statistics are always float32."""

from dataclasses import dataclass, replace
from pathlib import Path

import jax
import jax.numpy as jnp
from jax.typing import DTypeLike

PRECISIONS = ("auto", "bfloat16", "float32")


@dataclass(frozen=True)
class Numerics:
    operands: DTypeLike = jnp.float32
    results: DTypeLike = jnp.float32
    platform: str = "any"
    # Otherwise the forward pass is favoured, and can be differentiated in forward mode too.
    for_gradients: bool = True

    @property
    def on_cpu(self) -> bool:
        return self.platform == "cpu"

    @property
    def on_gpu(self) -> bool:
        return self.platform == "gpu"

    @property
    def is_bfloat16(self) -> bool:
        return self.operands == jnp.bfloat16

    @property
    def unrounded(self) -> "Numerics":
        """The same without bf16, for layers that are too small to gain from it."""
        return (
            replace(self, operands=jnp.float32, results=jnp.float32) if self.is_bfloat16 else self
        )

    @property
    def precision(self) -> str:
        # Left alone, a GPU rounds float32 operands to 10 bits.
        return "default" if self.is_bfloat16 else "highest"


def choose_numerics(precision: str = "auto") -> Numerics:
    """The fastest arithmetic of this precision on the default device."""
    device = jax.local_devices()[0]
    # Other GPUs have neither cuDNN's attention nor XLA's bf16 products, whatever a run has stored.
    if device.platform == "gpu" and not _is_ampere_or_later(device):
        precision = "float32"
    if precision == "float32" or (precision == "auto" and not _gains_from_bfloat16(device)):
        return Numerics(platform=device.platform)
    # XLA:CPU uses its bf16 kernels only for products that it may return in float32.
    results = jnp.float32 if device.platform == "cpu" else jnp.bfloat16
    return Numerics(jnp.bfloat16, results, device.platform)


def _is_ampere_or_later(device: jax.Device) -> bool:
    major = str(device.compute_capability).partition(".")[0]  # "8.6", or AMD's "gfx90a"
    return major.isdigit() and int(major) >= 8


def _gains_from_bfloat16(device: jax.Device) -> bool:
    if device.platform == "cpu":
        flags = Path("/proc/cpuinfo")
        return flags.exists() and "avx512_bf16" in flags.read_text()
    return True

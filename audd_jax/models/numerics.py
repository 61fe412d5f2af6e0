"""Which number types the products use. Parameters and statistics are always float32."""

from dataclasses import dataclass
from pathlib import Path

import jax
import jax.numpy as jnp
from jax.typing import DTypeLike

PRECISIONS = ("auto", "bfloat16", "float32")


@dataclass(frozen=True)
class Numerics:
    operands: DTypeLike = jnp.float32
    results: DTypeLike = jnp.float32
    platform: str = "cpu"
    for_gradients: bool = True  # otherwise they stay right, but the forward pass is favoured

    @property
    def is_cpu_bfloat16(self) -> bool:
        return self.platform == "cpu" and self.operands == jnp.bfloat16

    @property
    def precision(self) -> jax.lax.Precision | None:
        # Left alone, a GPU rounds float32 operands to 10 bits.
        return jax.lax.Precision.HIGHEST if self.operands == jnp.float32 else None


def choose_numerics(precision: str = "auto") -> Numerics:
    """The fastest arithmetic of this precision on the default device."""
    device = jax.local_devices()[0]
    if precision == "float32" or (precision == "auto" and not _gains_from_bfloat16(device)):
        return Numerics(platform=device.platform)
    # XLA:CPU uses its bf16 kernels only for products that it may return in float32.
    results = jnp.float32 if device.platform == "cpu" else jnp.bfloat16
    return Numerics(jnp.bfloat16, results, device.platform)


def _gains_from_bfloat16(device: jax.Device) -> bool:
    if device.platform == "gpu":
        return float(device.compute_capability) >= 8
    if device.platform == "cpu":
        flags = Path("/proc/cpuinfo")
        return flags.exists() and "avx512_bf16" in flags.read_text()
    return True

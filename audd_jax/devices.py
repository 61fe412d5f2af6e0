"""How arrays are laid over the devices: state whole on each, batches divided among them."""

from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

AXIS = "devices"


def _sharding(*axes: str) -> NamedSharding:
    return NamedSharding(Mesh(np.array(jax.local_devices()), (AXIS,)), PartitionSpec(*axes))


def replicated() -> NamedSharding:
    return _sharding()


def divide(batch: Any) -> Any:
    """Send [batch, ...] arrays to the devices as [device, share, ...], which `pmap` takes."""
    count = jax.local_device_count()
    shares = jax.tree.map(lambda array: array.reshape(count, -1, *array.shape[1:]), batch)
    return jax.device_put(shares, _sharding(AXIS))

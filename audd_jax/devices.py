"""How arrays are laid over all hosts' devices: state whole on each, batches divided among them."""

from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

AXIS = "devices"


def _sharding(*axes: str) -> NamedSharding:
    devices = sorted(jax.devices(), key=lambda device: device.process_index)  # as `pmap` has them
    return NamedSharding(Mesh(np.array(devices), (AXIS,)), PartitionSpec(*axes))


def replicated() -> NamedSharding:
    return _sharding()


def replicate(tree: Any) -> Any:
    """Put arrays that every host holds alike on every device."""
    placed = jax.make_array_from_process_local_data(replicated(), tree)
    # A step can't reuse memory that it shares with NumPy.
    return jax.device_put(placed, replicated(), may_alias=False)


def own_share(batch: np.ndarray) -> np.ndarray:
    """The part of a whole batch that this host loads."""
    return np.split(batch, jax.process_count())[jax.process_index()]


def divide(share: Any) -> Any:
    """Send this host's [batch, ...] arrays to its devices as [device, part, ...], for `pmap`."""
    count = jax.local_device_count()
    parts = jax.tree.map(lambda array: array.reshape(count, -1, *array.shape[1:]), share)
    return jax.make_array_from_process_local_data(_sharding(AXIS), parts)

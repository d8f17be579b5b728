"""Finds real devices to stand for a topology's, and compiles for them."""

import re
from typing import Any

import jax
import jax.extend.backend
import numpy as np
from common.answers import Json, Unsupported, refusing
from common.topology import devices_of
from jaxlib import xla_client

# Each host device has threads of its own. XLA fails to start 4096.
MOST_HOST_DEVICES = 2048


def numbered_devices(scenario: Json) -> list[Json]:
    return [device for device in devices_of(scenario) if "id" in device]


def device_count(scenario: Json) -> int:
    ids = sorted(device["id"] for device in numbered_devices(scenario))
    if not ids or ids != list(range(len(ids))):
        raise Unsupported("XLA numbers devices from 0 without gaps, and this topology does not")
    return len(ids)


def real_devices(count: int) -> list[Any]:
    """JAX's accelerators if there are enough, or else host devices."""
    if jax.local_device_count() >= count:
        return list(jax.local_devices()[:count])
    if count > MOST_HOST_DEVICES:
        raise Unsupported(f"JAX can make at most {MOST_HOST_DEVICES} host devices")
    if "cpu" not in jax.extend.backend.backends():
        raise Unsupported(f"JAX has fewer than {count} devices, and JAX_PLATFORMS excludes the CPU")
    if jax.device_count("cpu") < count:
        jax.extend.backend.clear_backends()
        jax.config.update("jax_num_cpu_devices", max(16, 1 << (count - 1).bit_length()))
    return list(jax.devices("cpu")[:count])


def compile_module(text: str, devices: list[Any], *, partitioned: bool) -> Any:
    """Compiles StableHLO with a partition, or else a replica, on each device."""
    replicas, partitions = (1, len(devices)) if partitioned else (len(devices), 1)
    ids = np.array([device.id for device in devices]).reshape(replicas, partitions)
    options = jax.extend.backend.get_compile_options(replicas, partitions, ids)
    options.executable_build_options.use_shardy_partitioner = False
    device_list = xla_client.DeviceList(tuple(devices))
    try:
        return devices[0].client.compile_and_load(text, device_list, options)
    except jax.errors.JaxRuntimeError as error:
        # The verifier also runs after each pass, and then finds the compiler's own mistakes.
        has_broken_itself = re.search(r"Failed after (?!pipeline-start)", str(error))
        if has_broken_itself or str(error).startswith(("UNIMPLEMENTED", "RESOURCE_EXHAUSTED")):
            raise Unsupported(f"XLA cannot compile this here: {error}") from error
        with refusing(jax.errors.JaxRuntimeError):
            raise

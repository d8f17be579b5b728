"""The steps `shard` and `reshard`."""

from typing import Any

import jax
from common.answers import Json, Unsupported, refusing, reject_faults
from common.tensors import to_array, values_of

from jax_backend import xla_shardings
from jax_backend.devices import device_count, numbered_devices, real_devices
from jax_backend.meshes import to_mesh


def id_of(scenario: Json, device: str | int) -> int:
    ids = [
        int(entry["id"])
        for entry in numbered_devices(scenario)
        if device in (entry["id"], entry["name"], entry["name"].rpartition("/device:")[2])
    ]
    if len(ids) != 1:
        raise Unsupported(f"JAX takes ids, and '{device}' is not the id or name of one device")
    return ids[0]


def lay_out(spelled: str | Json, shape: tuple[int, ...], devices: list[Any]) -> tuple[Any, Json]:
    """Returns JAX's sharding if it has one that means the same, and the slices of each device."""
    if isinstance(spelled, dict) and "placements" in spelled:
        raise Unsupported("JAX has no DTensor placements")
    text = spelled.get("spec") if isinstance(spelled, dict) else spelled
    if isinstance(text, str) and (isinstance(spelled, dict) or "sdy." in text):
        raise Unsupported("jaxlib gives no tiles for Shardy's text")
    if isinstance(spelled, str) or "mesh" not in spelled:
        return xla_shardings.lay_out(spelled, shape, devices)
    mesh = to_mesh(spelled["mesh"], devices)
    spec = [tuple(entry) if isinstance(entry, list) else entry for entry in spelled["spec"]]
    with refusing(Exception):  # Its refusals have no common base, and some are assertions.
        sharding = jax.sharding.NamedSharding(mesh, jax.sharding.PartitionSpec(*spec))
        sharding.check_compatible_aval(shape)
        return sharding, dict(sharding.devices_indices_map(shape))


def tile_of(slices: tuple[slice, ...], shape: tuple[int, ...], data: Any) -> Json:
    # `indices` cuts the padding off.
    bounds = [part.indices(size) for part, size in zip(slices, shape, strict=True)]
    tile = {"offset": [b[0] for b in bounds], "shape": [stop - start for start, stop, _ in bounds]}
    return tile if data is None else tile | {"values": values_of(data)}


def put(array: Any, sharding: Any) -> Any:
    try:
        return jax.device_put(array, sharding)
    except AssertionError as error:
        raise Unsupported("device_put takes XLA's shardings in only one device order") from error


def tiles_after(route: list[str | Json], scenario: Json, step: Json) -> Json:
    """The tiles of an array that has had each of these shardings in turn."""
    devices = real_devices(device_count(scenario))
    chosen = (
        [devices[id_of(scenario, d)] for d in step["devices"]] if "devices" in step else devices
    )
    if not chosen or len(set(chosen)) != len(chosen):
        raise Unsupported("XLA needs a list of distinct devices")
    tensor = step.get("tensor", step)
    shape = tuple(tensor["shape"])
    if min(shape, default=0) < 0:
        raise Unsupported("no array has a negative size")
    shardings, index_maps = zip(*(lay_out(s, shape, chosen) for s in route), strict=True)
    slices = index_maps[-1]
    data = {}
    if "values" in tensor or "fill" in tensor:
        array = to_array(tensor)
        if any(sharding is None for sharding in shardings):
            data = {device: array[(*index, ...)] for device, index in slices.items()}
        else:
            for sharding in shardings:
                array = put(array, sharding)
            data = {shard.device: jax.device_get(shard.data) for shard in array.addressable_shards}
    return {
        "tiles": [tile_of(slices[d], shape, data.get(d)) if d in slices else None for d in devices]
    }


def shard(scenario: Json, step: Json) -> Json:
    return tiles_after([step["sharding"]], scenario, step)


def reshard(scenario: Json, step: Json) -> Json:
    reject_faults(scenario)
    return tiles_after([step["from"], step["to"]], scenario, step)

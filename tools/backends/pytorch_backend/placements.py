"""The steps `shard` and `reshard`, by DTensor on real gloo."""

import math
import re
from typing import Any

import torch
from common.answers import Json, Unsupported, reject_faults
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.tensor import Replicate, Shard, distribute_tensor
from torch.distributed.tensor._utils import compute_local_shape_and_global_offset

from pytorch_backend.tensors import to_tensor, values_of
from pytorch_backend.world import device_count, on_ranks


def placement_of(text: str) -> Any:
    if re.fullmatch(r"\s*R(eplicate\(\))?\s*", text):
        return Replicate()
    found = re.fullmatch(r"\s*S(?:hard)?\((?:dim=)?(-?\d+)\)\s*", text)
    if found is None:
        raise Unsupported(f"this backend takes Shard and Replicate, but not {text}")
    return Shard(int(found[1]))


def tiles_after(route: list[Any], scenario: Json, step: Json) -> Json:
    """The tiles of a tensor that has had each of these shardings in turn."""
    if not all(isinstance(sharding, dict) and "placements" in sharding for sharding in route):
        raise Unsupported("DTensor takes a mesh and placements")
    mesh = route[0]["mesh"]
    if any(sharding["mesh"] != mesh for sharding in route):
        raise Unsupported("DTensor redistributes within one mesh")
    count = device_count(scenario)
    size = math.prod(mesh["shape"])
    ids = mesh.get("device_ids", list(range(size)))
    if (
        min(mesh["shape"], default=0) < 1
        or len(set(ids) & set(range(count))) != size
        or len(ids) != size
    ):
        raise Unsupported("a mesh needs a rank of its own for each place")
    described = step.get("tensor", step)
    if min(described["shape"], default=0) < 0:
        raise Unsupported("no tensor has a negative size")
    has_values = "values" in described
    whole = (
        to_tensor(described) if has_values else torch.zeros(described["shape"], dtype=torch.uint8)
    )
    first, *later = ([placement_of(text) for text in sharding["placements"]] for sharding in route)

    def tile_of(_rank: int) -> Json:
        tensor = distribute_tensor(whole, init_device_mesh("cpu", tuple(mesh["shape"])), first)
        for placements in later:
            tensor = tensor.redistribute(placements=placements)
        _, offset = compute_local_shape_and_global_offset(
            whole.shape, tensor.device_mesh, tensor.placements
        )
        tile = {"offset": list(offset), "shape": list(tensor.to_local().shape)}
        return tile | {"values": values_of(tensor.to_local())} if has_values else tile

    tiles = dict(zip(ids, on_ranks(size, tile_of), strict=True))
    return {"tiles": [tiles.get(device) for device in range(count)]}


def shard(scenario: Json, step: Json) -> Json:
    return tiles_after([step["sharding"]], scenario, step)


def reshard(scenario: Json, step: Json) -> Json:
    reject_faults(scenario)
    return tiles_after([step["from"], step["to"]], scenario, step)

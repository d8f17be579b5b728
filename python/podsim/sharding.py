"""Global arrays, and the pieces of them that devices hold."""

import json
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from podsim.errors import BadInput, Refusal
from podsim.steps import ask
from podsim.tensors import Array, bytes_of

# XLA's text, a dict in a form that scenarios take, a jax.sharding.NamedSharding, or a DTensor.
Sharding: TypeAlias = Any


def sharding_json(sharding: Sharding) -> Any:
    if isinstance(sharding, str | Mapping):
        return sharding
    if hasattr(sharding, "placements"):
        ranks = sharding.device_mesh.mesh
        torch_mesh = {"shape": list(ranks.shape), "device_ids": ranks.flatten().tolist()}
        return {"mesh": torch_mesh, "placements": list(map(repr, sharding.placements))}
    if not hasattr(sharding, "mesh") or not hasattr(sharding, "spec"):
        raise BadInput(
            f"a {type(sharding).__name__} is no sharding; give text, a dict, a NamedSharding or a "
            "DTensor"
        )
    mesh = {"axes": sharding.mesh.axis_names, "shape": sharding.mesh.axis_sizes}
    # An abstract mesh has none.
    if hasattr(sharding.mesh, "device_ids"):
        mesh["device_ids"] = sharding.mesh.device_ids.reshape(-1)
    return {"mesh": mesh, "spec": list(sharding.spec)}


def slices_of(tile: Mapping[str, Sequence[int]]) -> tuple[slice, ...]:
    spans = zip(tile["offset"], tile["shape"], strict=True)
    return tuple(slice(start, start + size) for start, size in spans)


def tiles_of(
    shape: Sequence[int], sharding: Sharding, device_count: int
) -> list[tuple[slice, ...] | None]:
    """By device id."""
    topology = json.dumps({"preset": f"cpu-{device_count}"})
    answer = ask(topology, "shard", {"shape": shape, "sharding": sharding_json(sharding)})
    return [None if tile is None else slices_of(tile) for tile in answer.tiles]


def split(array: Array, sharding: Sharding, device_count: int) -> list[Array | None]:
    """A view of `array` for each device id, or None where a device holds nothing."""
    whole = np.asarray(array)
    tiles = tiles_of(whole.shape, sharding, device_count)
    return [None if tile is None else whole[(*tile, ...)] for tile in tiles]


def join(pieces: Sequence[Array | None], sharding: Sharding, shape: Sequence[int]) -> Array:
    """The array of that `shape` which split() would cut into these pieces.

    Raises Refusal if two devices that should hold the same tile hold different ones.
    """
    whole = None
    holders: dict[str, int] = {}
    for device, tile in enumerate(tiles_of(shape, sharding, len(pieces))):
        if tile is None:
            continue
        piece = np.asarray(pieces[device])
        whole = np.empty(shape, piece.dtype) if whole is None else whole
        part = whole[(*tile, ...)]
        if (piece.dtype, piece.shape) != (part.dtype, part.shape):
            raise BadInput(
                f"device {device} has {piece.dtype}{list(piece.shape)}, and its tile is "
                f"{part.dtype}{list(part.shape)}"
            )
        first = holders.setdefault(repr(tile), device)
        if first == device:
            part[...] = piece
        elif not np.array_equal(bytes_of(part), bytes_of(piece)):
            message = f"devices {first} and {device} should hold the same tile, and differ"
            raise Refusal(
                {
                    "code": "INTERNAL",
                    "reason": "results_differ",
                    "devices": [first, device],
                    "message": message,
                }
            )
    return whole

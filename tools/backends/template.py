"""A backend to copy. It answers `shard` for a mesh whose spec has one axis or null a dimension."""

import itertools
import json
import sys
from typing import Any

Json = dict[str, Any]


def error(code: str, message: str) -> Json:
    return {"error": {"code": code, "message": message}}


def shard(devices: list[Json], step: Json) -> Json:
    sharding = step["sharding"]
    if "spec" not in sharding or isinstance(sharding, str) or {"tensor", "devices"} & set(step):
        return error("UNIMPLEMENTED", "only a shape, a mesh and a spec, on all devices")
    mesh, spec, shape = sharding["mesh"], sharding["spec"], step["shape"]
    sizes = dict(zip(mesh["axes"], mesh["shape"], strict=False))
    named = [axis for axis in spec if axis is not None]
    if not all(isinstance(axis, str) for axis in named):
        return error("UNIMPLEMENTED", "only null or one axis for each dimension")
    places = list(itertools.product(*map(range, sizes.values())))
    ids = mesh.get("device_ids", list(range(len(places))))
    known = sorted(device["id"] for device in devices if "id" in device)
    if len(sizes) != len(mesh["shape"]) or len(ids) != len(places) or sorted(ids) != known:
        return error("UNIMPLEMENTED", "only a mesh that has each device once")
    if len(spec) > len(shape) or len(set(named) & set(sizes)) != len(named):
        return error(
            "INVALID_ARGUMENT", "the spec is too long, or has an axis twice or a wrong one"
        )
    axes = spec + [None] * (len(shape) - len(spec))
    if any(size % sizes.get(axis, 1) for size, axis in zip(shape, axes, strict=True)):
        return error("INVALID_ARGUMENT", "an axis does not divide its dimension")
    tile = [size // sizes.get(axis, 1) for size, axis in zip(shape, axes, strict=True)]
    tiles: list[Json | None] = [None] * (max(ids) + 1)
    for device, place in zip(ids, places, strict=True):
        index = dict(zip(sizes, place, strict=True))
        offset = [size * index.get(axis, 0) for size, axis in zip(tile, axes, strict=True)]
        tiles[device] = {"offset": offset, "shape": tile}
    return {"tiles": tiles}


def answer(scenario: Json, step: Json) -> Json:
    if step["do"] == "shard":
        return shard(scenario["topology"]["devices"], step)
    return error("UNIMPLEMENTED", f"no step '{step['do']}'")


if __name__ == "__main__":
    for line in sys.stdin:
        scenario = json.loads(line)
        answers = [answer(scenario, step) for step in scenario["steps"]]
        reply = {"answers": answers, "backend": {"name": "template", "version": "1"}}
        print(json.dumps(reply), flush=True)  # podsim waits for this line before it goes on.

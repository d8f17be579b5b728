"""A job's result, for people and as a scenario."""

import json
from collections.abc import Iterable
from itertools import groupby
from typing import Any

from podsim import _native
from podsim.torch_ranks.job import JobResult


def name_ranks(ranks: Iterable[int]) -> str:
    """Such as "ranks 0-3, 7"."""
    ordered = sorted(ranks)
    runs = [
        [rank for _, rank in run]
        for _, run in groupby(enumerate(ordered), lambda pair: pair[1] - pair[0])
    ]
    texts = [f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs]
    return ("rank " if len(ordered) == 1 else "ranks ") + ", ".join(texts)


def summary_of(result: JobResult) -> str:
    settings = result.settings
    nodes = len(settings.nodes)
    device = settings.nodes[0][0]
    rows = [
        (
            "ranks",
            f"{settings.world_size} on {nodes} node{'s' * (nodes > 1)}, with {device.kind} GPUs",
        ),
        ("time", _native.format_time(round(result.cluster.now() / 1000))),
    ]
    if peaks := result.tally.peak_memory:
        rank = max(sorted(peaks), key=peaks.__getitem__)
        capacity = f" of {_native.format_bytes(device.memory)}" if device.memory else ""
        rows.append(
            ("peak memory", f"{_native.format_bytes(peaks[rank])}{capacity}, on rank {rank}")
        )
    if len(result.attempt.live) < settings.world_size:
        rows.append(
            ("traced", f"{name_ranks(result.attempt.live)}; the others are taken to do the same")
        )
    rows += [("restarted", f"after {cause}") for cause in result.restarts]
    rows += [
        ("note", f"{note} ({name_ranks(ranks)})") for note, ranks in result.tally.notes.items()
    ]
    lines = [f"  {name:<11}  {text}" for name, text in rows]
    if table := result.cluster.call_table():
        lines += ["", *(f"  {line}" for line in table.splitlines())]
    return "\n".join(lines) + "\n"


def scenario_of(
    name: str, topology: str, programs: str, faults: list[Any], error: dict[str, Any] | None
) -> str:
    """A scenario that passes while the programs hang, or finish, as the job did."""
    step: dict[str, Any] = {"do": "run", "ordering": "free", "programs": json.loads(programs)}
    if faults:
        step["faults"] = faults
    if error and error["reason"] in ("deadlock", "collective_mismatch"):
        step["expect"] = {"error": {"reason": error["reason"]}}
    scenario = {"name": name, "topology": json.loads(topology), "steps": [step]}
    return _native.stamped_scenario(json.dumps(scenario))

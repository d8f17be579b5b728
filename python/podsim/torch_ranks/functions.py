"""Runs a Python function on every rank, as a test does."""

import dataclasses
import importlib
import os
import pickle
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from podsim.errors import Refusal
from podsim.topology import Topology, TopologySource
from podsim.torch_ranks.frameworks import import_torch
from podsim.torch_ranks.settings import place_job


@dataclasses.dataclass(frozen=True)
class RanksResult:
    # By rank: what the function returned, with its tensors on the CPU.
    values: list[Any]
    # What `podsim torchrun --report` writes.
    report: dict[str, Any]

    @property
    def time_ns(self) -> float:
        return float(self.report["time_ns"])

    @property
    def max_memory(self) -> int:
        """The largest peak of any rank, in bytes."""
        return int(self.report["max_memory"])


def call_in_group(function: Callable[[int], Any], backend: str | None) -> Any:
    torch = importlib.import_module("torch")
    if backend is not None:
        torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
        torch.distributed.init_process_group(backend)
    return function(int(os.environ["RANK"]))


def run_ranks(
    function: Callable[[int], Any],
    ranks: int | None = None,
    *,
    topology: TopologySource = "dgx-h100",
    nodes: int | None = None,
    backend: str | None = "nccl",
    seed: int = 0,
    faults: Sequence[Mapping[str, Any]] = (),
    max_restarts: int = 0,
    shape_only: bool = False,
) -> RanksResult:
    """Calls `function(rank)` in a process for each rank, as `podsim torchrun` runs a script.

    There are `ranks` on each node, and by default one for each GPU. Each has its GPU set and its
    process group made, unless `backend` is None. Raises Refusal if the job hangs or a rank fails.
    """
    placed = place_job(Topology(topology), nodes, ranks)
    settings = dataclasses.replace(
        placed, seed=seed, faults=faults, max_restarts=max_restarts, shape_only=shape_only
    )
    import_torch()
    from podsim.torch_ranks.job import Job

    result = Job(settings, lambda: call_in_group(function, backend)).run()
    if result.error:
        raise Refusal(result.error)
    values = result.tally.values
    return RanksResult(
        [
            pickle.loads(values[rank]) if rank in values else None
            for rank in range(settings.world_size)
        ],
        result.answer(),
    )

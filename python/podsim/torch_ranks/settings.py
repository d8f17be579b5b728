"""What a job is asked to be, and where its ranks go."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from podsim import _native
from podsim.errors import BadInput
from podsim.topology import Device, Topology
from podsim.torch_ranks.messages import Identity

# How much longer a kernel may take under a seed other than 0.
JITTER = 0.05
# Each is a process. A shape-only job may have more ranks that are not traced.
MOST_PROCESSES = 512


@dataclass(frozen=True)
class JobSettings:
    topology: Topology
    # The devices of each node that the job uses, by node.
    nodes: Sequence[Sequence[Device]]
    ranks_per_node: int
    seed: int = 0
    shape_only: bool = False
    # For a shape-only job: ranks that run whether or not they seem to differ.
    traced_ranks: Sequence[int] = ()
    faults: Sequence[Mapping[str, Any]] = ()
    max_restarts: int = 0
    records_trace: bool = False
    keeps_history: bool = False

    @property
    def world_size(self) -> int:
        return len(self.nodes) * self.ranks_per_node

    def device_ids(self) -> list[int]:
        """By rank."""
        return [device.id for node in self.nodes for device in node[: self.ranks_per_node]]

    def identity(self, rank: int, attempt: int) -> Identity:
        node, local_rank = divmod(rank, self.ranks_per_node)
        device = self.nodes[node][local_rank]
        return Identity(
            rank=rank,
            world_size=self.world_size,
            node=node,
            local_rank=local_rank,
            devices=tuple(each.id for each in self.nodes[node]),
            device_name=device.kind,
            device_memory=device.usable_memory,
            compute_capability=device.compute_capability,
            seed=self.seed,
            attempt=attempt,
            shape_only=self.shape_only,
            names_kernels=self.records_trace,
        )

    def open_cluster(self) -> _native.RankCluster:
        settings = {
            "topology": self.topology.text,
            "seed": self.seed,
            "jitter": JITTER if self.seed else 0,
            "trace": self.records_trace,
            "faults": [dict(fault) for fault in self.faults],
        }
        return _native.RankCluster(json.dumps(settings))


def gpus_by_host(topology: Topology) -> list[list[Device]]:
    hosts: dict[str, list[Device]] = {}
    for device in topology.accelerators:
        host, _, own_name = device.name.rpartition("/device:")
        if not re.match("GPU:", own_name):
            raise BadInput(f"PyTorch jobs need a machine of GPUs, and this one has {own_name}")
        hosts.setdefault(host, []).append(device)
    return list(hosts.values())


def place_job(topology: Topology, nodes: int | None, ranks_per_node: int | None) -> JobSettings:
    """Without counts it takes every device. A machine of one host is repeated for more nodes."""
    for name, count in (("nodes", nodes), ("ranks on a node", ranks_per_node)):
        if count is not None and count < 1:
            raise BadInput(f"a job cannot have {count} {name}")
    hosts = gpus_by_host(topology)
    if nodes is not None and nodes > 1 and len(hosts) == 1:
        topology = Topology(topology, hosts=nodes)
        hosts = gpus_by_host(topology)
    if nodes is not None and nodes > len(hosts):
        raise BadInput(f"the job has {nodes} nodes, and the machine has {len(hosts)} hosts")
    hosts = hosts[:nodes]
    fewest = min(map(len, hosts))
    if ranks_per_node is not None and ranks_per_node > fewest:
        raise BadInput(f"a node has {ranks_per_node} ranks, and a host has only {fewest} GPUs")
    return JobSettings(topology, hosts, ranks_per_node or fewest)


def check_size(settings: JobSettings) -> None:
    if not settings.shape_only and settings.world_size > MOST_PROCESSES:
        raise BadInput(
            f"the job has {settings.world_size} ranks, and the limit is {MOST_PROCESSES}. "
            "A shape-only job may have more"
        )
    for rank in settings.traced_ranks:
        if not 0 <= rank < settings.world_size:
            raise BadInput(f"rank {rank} cannot be traced in a job of {settings.world_size} ranks")

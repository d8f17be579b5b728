"""A machine, and every step that podsim can ask of it."""

import dataclasses
import json
import os
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

from podsim import _native, tables
from podsim.answer import Answer
from podsim.sharding import Sharding, sharding_json
from podsim.steps import ask
from podsim.tensors import Array, ShapeOnly, as_json

Path: TypeAlias = str | os.PathLike[str]
# A file in any form that scenarios take, or a list of nodes.
Graph: TypeAlias = Path | Sequence[Mapping[str, Any]] | Mapping[str, Any]
Tensor: TypeAlias = Array | ShapeOnly
Faults: TypeAlias = Sequence[Mapping[str, Any]] | None


@dataclasses.dataclass(frozen=True)
class Device:
    """An accelerator, or a CPU where there are none. `memory` is in bytes."""

    id: int
    name: str
    kind: str = ""
    coords: Sequence[int] = ()
    core_on_chip: int = 0
    slice: int = 0
    memory: int | None = None
    # Of that, what the driver keeps for itself.
    reserved: int = 0
    # Of a GPU, such as "9.0".
    compute_capability: str = ""

    @property
    def usable_memory(self) -> int | None:
        return None if self.memory is None else self.memory - self.reserved


class Topology:
    """A preset, a file, or a dict with a topology file's keys.

        Topology("tpu-v5p-128", slices=2)
        Topology("nvidia-smi-topo.txt", gpu="H100", hosts=4)

    Each method is the step of that name. It takes the step's other keys by keyword too, and `seed`
    and `trace`. It raises Refusal where a scenario would answer with an error.
    """

    def __init__(self, source: "TopologySource", **options: Any) -> None:
        if isinstance(source, Topology):
            source = json.loads(source.text)
        if isinstance(source, os.PathLike) or (isinstance(source, str) and os.path.isfile(source)):
            source = {"file": os.path.abspath(source)}
        elif isinstance(source, str) and source.lstrip().startswith("{"):
            source = json.loads(source)
        elif isinstance(source, str):
            source = {"file" if "." in source or "/" in source else "preset": source}
        assert isinstance(source, Mapping)
        # As `--topology` takes it.
        self.text: str = json.dumps({**source, **options}, default=as_json)
        self._described = json.loads(_native.describe_topology(self.text))

    @property
    def name(self) -> str:
        """Empty if it has none."""
        return str(self._described.get("name", ""))

    @property
    def accelerators(self) -> list[Device]:
        """The devices that have an id, in order of id."""
        fields = [field.name for field in dataclasses.fields(Device)]
        numbered = [device for device in self._described["devices"] if "id" in device]
        numbered.sort(key=lambda device: int(device["id"]))
        return [Device(**{key: known[key] for key in fields if key in known}) for known in numbered]

    def to_dict(self) -> dict[str, Any]:
        """With every device and link. Change it, and pass it to Topology for another machine."""
        described: dict[str, Any] = json.loads(json.dumps(self._described))
        return described

    def __repr__(self) -> str:
        return f"Topology({self.text})"

    def _repr_html_(self) -> str:
        return tables.rows_table([dataclasses.asdict(device) for device in self.accelerators])

    def step(self, kind: str, /, **keys: Any) -> Answer:
        """Any step, with the keys that it has in a scenario."""
        return ask(self.text, kind, keys)

    def device_name(self, name: str, *, merge_with: str | None = None, **keys: Any) -> Answer:
        """Parses a device's name as TensorFlow does."""
        return self.step("device_name", name=name, merge_with=merge_with, **keys)

    def devices(self, match: str | None = None) -> Answer:
        """The `devices` that a partial name matches, and their `ids`."""
        return self.step("devices", match=match)

    def place(self, graph: Graph, *, soft_placement: bool = False, **keys: Any) -> Answer:
        """The `devices` that TensorFlow's placer gives the nodes."""
        return self.step("place", graph=graph, soft_placement=soft_placement, **keys)

    def partition(self, graph: Graph, *, by: str = "device", **keys: Any) -> Answer:
        """The `parts` of the placed graph, and the `transfers` between them."""
        return self.step("partition", graph=graph, by=by, **keys)

    def pick_xla_device(self, devices: Sequence[str], **keys: Any) -> Answer:
        """The `device` of a cluster whose nodes have these devices."""
        return self.step("pick_xla_device", devices=devices, **keys)

    def cluster(self, graph: Graph, *, min_size: int | None = None, **keys: Any) -> Answer:
        """The `clusters` that TensorFlow would compile with XLA."""
        return self.step("cluster", graph=graph, min_size=min_size, **keys)

    def layout(self, graph: Graph, *, force: str | None = None, **keys: Any) -> Answer:
        """The `formats` of the nodes whose layout matters."""
        return self.step("layout", graph=graph, force=force, **keys)

    def replicate(self, graph: Graph, *, node: str | None = None, **keys: Any) -> Answer:
        """What is `hoisted` out of a Replicate node, and the devices of its `replicas`."""
        return self.step("replicate", graph=graph, node=node, **keys)

    def tpu_rewrite(self, graph: Graph, *, node: str | None = None, **keys: Any) -> Answer:
        """The `graph` after TensorFlow's TPU rewrite."""
        return self.step("tpu_rewrite", graph=graph, node=node, **keys)

    def assign_cores(self, replicas: int, cores_per_replica: int = 1, **keys: Any) -> Answer:
        """The `devices` and `hosts` of each replica's cores."""
        return self.step(
            "assign_cores", replicas=replicas, cores_per_replica=cores_per_replica, **keys
        )

    def plan_cores(
        self, replicas: int, computation_shape: Sequence[int] | None = None, **keys: Any
    ) -> Answer:
        """The `coords` of each replica's cores."""
        return self.step(
            "plan_cores", replicas=replicas, computation_shape=computation_shape, **keys
        )

    def mesh(
        self, shape: Sequence[int], *, dcn_shape: Sequence[int] | None = None, **keys: Any
    ) -> Answer:
        """The `device_ids` of the mesh that JAX would make."""
        return self.step("mesh", shape=shape, dcn_shape=dcn_shape, **keys)

    def shard(self, tensor: Tensor, sharding: Sharding, **keys: Any) -> Answer:
        """The `tiles` that each device holds."""
        return self.step("shard", tensor=tensor, sharding=sharding_json(sharding), **keys)

    def reshard(
        self,
        tensor: Tensor,
        source: Sharding,
        target: Sharding,
        *,
        faults: Faults = None,
        **keys: Any,
    ) -> Answer:
        """The `tiles`, `bytes_moved` and `time_ns` of a change of sharding."""
        keys |= {"from": sharding_json(source), "to": sharding_json(target)}
        return self.step("reshard", tensor=tensor, faults=faults, **keys)

    def collective(
        self,
        op: str,
        *,
        inputs: Sequence[Tensor] | None = None,
        bytes: int | str | None = None,
        groups: Any = None,
        faults: Faults = None,
        **keys: Any,
    ) -> Answer:
        """The `time_ns` of a collective, and with `inputs` its `outputs`."""
        return self.step(
            "collective", op=op, inputs=inputs, bytes=bytes, groups=groups, faults=faults, **keys
        )

    def run_programs(
        self,
        programs: Mapping[Any, Sequence[Mapping[str, Any]]],
        *,
        faults: Faults = None,
        **keys: Any,
    ) -> Answer:
        """Runs a list of ops on each device."""
        return self.step("run", programs=programs, faults=faults, **keys)

    def run_graph(
        self,
        graph: Graph,
        *,
        fetch: Sequence[str],
        feeds: Mapping[str, Tensor] | None = None,
        faults: Faults = None,
        **keys: Any,
    ) -> Answer:
        """Runs a TensorFlow graph. `outputs` has what was fetched."""
        return self.step("run", graph=graph, fetch=fetch, feeds=feeds, faults=faults, **keys)

    def run_hlo(
        self,
        module: Path,
        *,
        inputs: Sequence[Sequence[Tensor]] | None = None,
        faults: Faults = None,
        **keys: Any,
    ) -> Answer:
        """Runs a compiled module, given as a path or as its text. `inputs` go by device."""
        is_text = isinstance(module, str) and "\n" in module
        hlo = str(module).split("\n") if is_text else module
        return self.step("run", hlo=hlo, inputs=inputs, faults=faults, **keys)

    def train(
        self,
        model: Path | Mapping[str, Any],
        *,
        seq: int,
        global_batch: int,
        faults: Faults = None,
        **keys: Any,
    ) -> Answer:
        """The time and memory of one step of training a transformer."""
        return self.step(
            "train", model=model, seq=seq, global_batch=global_batch, faults=faults, **keys
        )


TopologySource: TypeAlias = Topology | Path | Mapping[str, Any]

"""The step `replicate`, by TensorFlow's invariant hoisting and ReplicateToIsland passes."""

import graphlib
import re
from typing import Any

from common.answers import Json, Unsupported

from tensorflow_backend.devices import full_name
from tensorflow_backend.graphs import listed_nodes, reject_declarations, to_graph_def
from tensorflow_backend.mlir import constant_type, op_text, quote, run_pass, tensor_type
from tensorflow_backend.signatures import (
    data_inputs,
    fill_attrs,
    producers_first,
    signature_of,
    split_tensor,
)


def inputs_of(arg: str | list[str]) -> list[str]:
    return arg if isinstance(arg, list) else [arg]


def scoped(region: Json, tensor: str) -> str:
    """Regions may reuse names, so their own get the region's as a prefix."""
    name = split_tensor(tensor)[0]
    own = name in region.get("args", {}) or any(name == node["name"] for node in region["body"])
    return f"{region['name']}/{tensor}" if own else tensor


def flatten_region(region: Json) -> list[Json]:
    """Plain nodes with the region's dtypes."""
    if any(node["op"] == "Replicate" for node in region["body"]):
        raise Unsupported("TensorFlow's regions do not nest")
    args = [
        {"name": scoped(region, name), "op": "Identity", "inputs": inputs_of(arg)[:1]}
        for name, arg in region.get("args", {}).items()
    ]
    body = [
        {
            **node,
            "name": scoped(region, node["name"]),
            "inputs": [scoped(region, tensor) for tensor in node.get("inputs", ())],
        }
        for node in region["body"]
    ]
    outputs = [
        scoped(region, x) for x in region.get("outputs", ()) for _ in range(region["replicas"])
    ]
    return [*args, *body, {"name": region["name"], "op": "IdentityN", "inputs": outputs}]


class RegionWriter:
    """Writes a region as a function whose parameters are the outer tensors that it uses."""

    def __init__(self, scenario: Json, nodes: list[Json], region: Json) -> None:
        self.scenario, self.region = scenario, region
        flat = [x for n in nodes for x in (flatten_region(n) if n["op"] == "Replicate" else [n])]
        graph = to_graph_def(scenario, flat)
        self.dtypes = fill_attrs(graph.node)
        if len({node.name for node in graph.node}) != len(flat):
            raise Unsupported("MLIR cannot tell nodes of the same name apart")
        self.check_edges(graph.node)
        self.sources = {scoped(region, node["name"]): node for node in region["body"]}
        self.body = producers_first(node for node in graph.node if node.name in self.sources)
        self.values: dict[tuple[str, int], tuple[str, str]] = {}
        self.parameters: list[tuple[str, str]] = []

    def check_edges(self, nodes: Any) -> None:
        """Outer nodes never reach TensorFlow, which therefore cannot refuse them."""
        producers = {node.name: [name for name, _ in data_inputs(node)] for node in nodes}
        if not set().union(*producers.values()) <= set(producers):
            raise Unsupported("MLIR cannot express an input that names no node")
        try:
            graphlib.TopologicalSorter(producers).prepare()
        except graphlib.CycleError as error:
            raise Unsupported("MLIR cannot express a cycle") from error

    def operand(self, name: str, index: int) -> tuple[str, str]:
        if (name, index) not in self.values:
            if name in self.sources or index >= len(self.dtypes.get(name, ())):
                raise Unsupported(f"MLIR cannot express a cycle or the missing tensor '{name}'")
            parameter = f"%outer{len(self.parameters)}", tensor_type(self.dtypes[name][index])
            self.parameters.append(parameter)
            self.values[name, index] = parameter
        return self.values[name, index]

    def arg_text(self, number: int, name: str, arg: str | list[str]) -> str:
        operands = [self.operand(*split_tensor(tensor)) for tensor in inputs_of(arg)]
        if len({kind for _, kind in operands}) != 1:
            raise Unsupported(f"MLIR needs one type for the inputs of '{name}'")
        self.values[scoped(self.region, name), 0] = f"%arg{number}", operands[0][1]
        values = ", ".join(value for value, _ in operands)
        written = f"[{values}]" if isinstance(arg, list) else values
        return f"{written} as %arg{number}: {operands[0][1]}"

    def node_text(self, number: int, node: Any) -> str:
        if signature_of(node.op) is None or any(x.startswith("^") for x in node.input):
            raise Unsupported(f"'{node.name}' has an unknown op, or a control input in a region")
        operands = [self.operand(*source) for source in data_inputs(node)]
        results = [tensor_type(dtype) for dtype in self.dtypes[node.name]]
        if node.op == "Const":
            results = [constant_type(node.attr["value"].tensor)]
        for index, kind in enumerate(results):
            self.values[node.name, index] = f"%node{number}#{index}", kind
        text = op_text(node, operands, results, "")
        outer, inner = (f"%{v}:{len(results)} = " * bool(results) for v in (f"node{number}", "op"))
        device = self.sources[node.name].get("device", "")
        if device == "":
            return outer + text
        if device not in self.region.get("devices", {}):
            device = full_name(self.scenario, device)
        returned = return_text([(f"%op#{i}", kind) for i, kind in enumerate(results)])
        return (
            f'{outer}"tf_device.launch"() ({{\n{inner}{text}\n{returned}\n}}) '
            f"{{device = {quote(device)}}} : () -> ({', '.join(results)}) loc({quote(node.name)})"
        )

    def module_text(self) -> str:
        region = self.region
        args = [self.arg_text(i, *arg) for i, arg in enumerate(region.get("args", {}).items())]
        body = "\n".join(self.node_text(*entry) for entry in enumerate(self.body))
        outputs = [
            self.operand(*split_tensor(scoped(region, x))) for x in region.get("outputs", ())
        ]
        devices = ", ".join(
            f"{quote(alias)} = [{', '.join(quote(full_name(self.scenario, d)) for d in entries)}]"
            for alias, entries in region.get("devices", {}).items()
        )
        attrs = f"n = {region['replicas']} : i32" + f", devices = {{{devices}}}" * bool(devices)
        kinds = [kind for _, kind in outputs for _ in range(region["replicas"])]
        results = [(f"%all#{i}", kind) for i, kind in enumerate(kinds)]
        all_results, island = (f"%{v}:{len(kinds)}" * bool(kinds) for v in ("all", "island"))
        return f"""func.func @region({", ".join(map(": ".join, self.parameters))}) {{
tf_executor.graph {{
{island + ", " * bool(kinds)}%control = tf_executor.island {{
{all_results + " = " * bool(kinds)}tf_device.replicate({", ".join(args)}) {{{attrs}}} {{
{body}
{return_text(outputs)}
}}
{return_text(results, "tf_executor.yield")}
}}
tf_executor.fetch
}}
return
}}"""


def return_text(operands: list[tuple[str, str]], op: str = "tf_device.return") -> str:
    values, types = (", ".join(operand[part] for operand in operands) for part in (0, 1))
    return f'"{op}"({values}) : ({types}) -> ()'


def hoisted_nodes(module: str) -> set[str | None]:
    lines = run_pass(module, "tf-replicate-invariant-op-hoisting")
    start = next(i for i, (line, _) in enumerate(lines) if "tf_device.replicate" in line)
    return {name for _, name in lines[:start]}


def launch_devices(module: str) -> list[tuple[str | None, str]]:
    """The node and device of each launch, replica after replica."""
    launches, open_devices = [], []
    for line, name in run_pass(module, "tf-replicate-to-island"):
        if found := re.search(r'"tf_device.launch"\(\) <\{device = "([^"]*)"', line):
            open_devices.append(found[1])
        elif open_devices and line.lstrip().startswith("})"):
            launches.append((name, open_devices.pop()))
    return launches


def replicate(scenario: Json, step: Json) -> Json:
    listed = listed_nodes(scenario) or []
    reject_declarations(
        scenario, {n["op"] for node in listed for n in (node, *node.get("body", ()))}
    )
    nodes = listed_nodes(scenario) or []
    regions = [
        n for n in nodes if n["op"] == "Replicate" and step.get("node", n["name"]) == n["name"]
    ]
    if len(regions) != 1:
        raise Unsupported(f"the passes take one listed Replicate, and {len(regions)} fit")
    writer = RegionWriter(scenario, nodes, regions[0])
    module = writer.module_text()
    hoisted = hoisted_nodes(module)
    # The second pass needs the region alone in its island, so it too starts from the original.
    launches = launch_devices(module)
    replicas: list[Json] = [{} for _ in range(regions[0]["replicas"])]
    for name, node in writer.sources.items():
        if name not in hoisted and node.get("device", "") != "":
            devices = [device for launched, device in launches if launched == name]
            for replica, device in zip(replicas, devices, strict=True):
                replica[node["name"]] = device
    names = sorted(node["name"] for name, node in writer.sources.items() if name in hoisted)
    return {"hoisted": names, "replicas": replicas}

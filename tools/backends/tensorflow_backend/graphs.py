"""Makes a GraphDef of a scenario's graph."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import tensorflow as tf
from common.answers import Json, Unsupported, refusing
from common.topology import type_of
from google.protobuf import message, text_format
from tensorflow.core.framework import function_pb2
from tensorflow.core.protobuf import saved_model_pb2

from tensorflow_backend.attrs import kind_of, to_attr, to_dtype
from tensorflow_backend.devices import names_of, spell
from tensorflow_backend.signatures import fill_attrs, output_names, signature_of, split_tensor

VARIABLE_OPS = ("VarHandleOp", "VariableV2", "Variable")
REGION_OPS = ("Replicate", "TPUReplicateMetadata")


@dataclass
class Graph:
    definition: Any
    listed: list[Json]  # The scenario's nodes, unless the graph is a file of TensorFlow's.
    saver: Any = None
    checkpoint: Path | None = None


def reject_declarations(scenario: Json, ops: set[str]) -> None:
    """A declaration that neither the graph nor a device uses changes no answer."""
    types = {type_of(name) for name in names_of(scenario)}
    for source in (scenario, scenario["topology"]):
        if used := sorted(ops & source.get("ops", {}).keys()):
            raise Unsupported(f"TensorFlow does not have the declared op '{used[0]}'")
        for name, declared in source.get("device_types", {}).items():
            if name in types and {"like", "priority"} & declared.keys():
                raise Unsupported(f"TensorFlow does not have the declared device type '{name}'")


def all_nodes(definition: Any) -> list[Any]:
    return [*definition.node, *(n for f in definition.library.function for n in f.node_def)]


def to_graph_def(scenario: Json, nodes: list[Json]) -> Any:
    """Leaves out the attrs that the scenario leaves out."""
    graph = tf.compat.v1.GraphDef(versions={"producer": tf.version.GRAPH_DEF_VERSION})
    for source in nodes:
        node = graph.node.add(name=source["name"], op=source["op"], input=source.get("inputs", ()))
        node.device = spell(scenario, source.get("device", ""))
        signature = signature_of(node.op)
        if signature is None and "kernels" in source:
            raise Unsupported(f"TensorFlow has no signature for the op '{node.op}'")
        if "attrs" in source and signature is not None:
            kinds = {attr.name: attr.type for attr in signature.attr}
            for name, value in source["attrs"].items():
                node.attr[name].CopyFrom(to_attr(kinds.get(name) or kind_of(value), value))
        for label in source.get("colocate_with", ()):
            node.attr["_class"].list.s.append(f"loc:@{label}".encode())
        if node.op in VARIABLE_OPS and not node.attr["shared_name"].s:
            node.attr["shared_name"].s = node.name.encode()
    return graph


def to_function_def(scenario: Json, source: Json) -> Any:
    args = source.get("args", {})
    stand_ins = [{"name": n, "op": "Placeholder", "attrs": {"dtype": t}} for n, t in args.items()]
    nodes = to_graph_def(scenario, stand_ins + source.get("body", [])).node
    fill_attrs(nodes)
    body = {node.name: node for node in nodes[len(args) :]}

    def respell(tensor: str) -> str:
        """Within a function, an output goes by its name."""
        name, number = split_tensor(tensor)
        return f"{name}:{output_names(body[name])[number]}" if name in body else name

    function = function_pb2.FunctionDef(signature={"name": source["name"]})
    for name, dtype in args.items():
        function.signature.input_arg.add(name=name, type=to_dtype(dtype))
    results = zip(source["results"], source["result_dtypes"], strict=True)
    for number, (tensor, dtype) in enumerate(results):
        function.signature.output_arg.add(name=f"result{number}", type=to_dtype(dtype))
        function.ret[f"result{number}"] = respell(tensor)
    for node in body.values():
        node.input[:] = [respell(tensor) for tensor in node.input]
        function.node_def.append(node)
    return function


def read_proto(path: Path, proto: Any) -> Any:
    try:
        if path.suffix == ".pbtxt":
            return text_format.Parse(path.read_text(encoding="utf-8"), proto)
        proto.ParseFromString(path.read_bytes())
    except (OSError, text_format.ParseError, message.DecodeError) as error:
        raise Unsupported(f"protobuf cannot read {path}: {error}") from error
    return proto


def choose_meta_graph(model: Any, tags: list[str] | None) -> Any:
    if not tags and len(model.meta_graphs) == 1:
        return model.meta_graphs[0]
    wanted = set(tags or ["serve"])
    for meta in model.meta_graphs:
        if set(meta.meta_info_def.tags) == wanted:
            return meta
    raise Unsupported(f"the SavedModel has no graph with the tags {sorted(wanted)}")


def read_file(path: Path, tags: list[str] | None) -> Graph:
    if path.is_dir():
        file = next(iter(sorted(path.glob("saved_model.pb*"))), path / "saved_model.pb")
        meta = choose_meta_graph(read_proto(file, saved_model_pb2.SavedModel()), tags)
        checkpoint = path / "variables/variables"
        stored = checkpoint.with_suffix(".index").exists()
        return Graph(meta.graph_def, [], meta.saver_def, checkpoint if stored else None)
    if path.suffix == ".meta":
        return Graph(read_proto(path, tf.compat.v1.MetaGraphDef()).graph_def, [])
    if path.suffix not in (".pb", ".pbtxt"):
        raise Unsupported(f"TensorFlow reads no GraphDef from a {path.suffix} file")
    return Graph(read_proto(path, tf.compat.v1.GraphDef()), [])


def graph_file(scenario: Json) -> Json:
    graph = scenario["graph"]
    return graph if isinstance(graph, dict) else {"file": graph}


def listed_nodes(scenario: Json) -> list[Json] | None:
    graph = scenario.get("graph")
    if graph is None:
        raise Unsupported("there is no graph")
    if isinstance(graph, list):
        return graph
    file = graph_file(scenario)["file"]
    if not file.endswith(".json"):
        return None
    try:
        return list(json.loads(Path(file).read_bytes()))
    except ValueError as error:
        raise Unsupported(f"{file} is not plain JSON: {error}") from error


def load_graph(scenario: Json) -> Graph:
    nodes = listed_nodes(scenario)
    if nodes is None:
        choice = graph_file(scenario)
        graph = read_file(Path(choice["file"]), choice.get("tags"))
    else:
        graph = Graph(to_graph_def(scenario, nodes), nodes)
        fill_attrs(graph.definition.node)
    for source in scenario.get("functions", ()):
        graph.definition.library.function.append(to_function_def(scenario, source))
    reject_declarations(scenario, {node.op for node in all_nodes(graph.definition)})
    if any(node.op in REGION_OPS for node in graph.definition.node):
        raise Unsupported("a replicated region needs the TPU rewrite, which a CPU build cannot run")
    return graph


def import_graph(definition: Any) -> Any:
    """Returns a tf.Graph, with shapes inferred."""
    # The importer would judge and rewrite devices and colocation by rules other than the Placer's.
    bare = tf.compat.v1.GraphDef()
    bare.CopyFrom(definition)
    for node in bare.node:
        node.device = ""
        if "_class" in node.attr:
            del node.attr["_class"]
    graph = tf.Graph()
    with graph.as_default(), refusing(ValueError):
        tf.import_graph_def(bare, name="")
    for node in definition.node:
        operation = graph.get_operation_by_name(node.name)
        operation._set_device_from_string(node.device)
        if "_class" in node.attr:
            operation._set_attr("_class", node.attr["_class"])
    return graph

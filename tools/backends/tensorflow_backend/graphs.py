"""Makes a GraphDef of a scenario's graph."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import tensorflow as tf
from common.answers import Json, Unsupported, refusing
from google.protobuf import message, text_format
from tensorflow.core.protobuf import saved_model_pb2

from tensorflow_backend.attrs import kind_of, to_attr
from tensorflow_backend.devices import spell
from tensorflow_backend.signatures import fill_attrs, signature_of

VARIABLE_OPS = ("VarHandleOp", "VariableV2", "Variable")
REGION_OPS = ("Replicate", "TPUReplicateMetadata")


@dataclass
class Graph:
    definition: Any
    listed: list[Json]  # The scenario's nodes, unless the graph is a file of TensorFlow's.
    saver: Any = None
    checkpoint: Path | None = None


def reject_declarations(scenario: Json) -> None:
    for source in (scenario, scenario["topology"]):
        if source.get("ops"):
            raise Unsupported("TensorFlow does not have the declared 'ops'")
        if any({"like", "priority"} & set(t) for t in source.get("device_types", {}).values()):
            raise Unsupported("TensorFlow does not have the declared 'device_types'")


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
    reject_declarations(scenario)
    nodes = listed_nodes(scenario)
    if nodes is None:
        choice = graph_file(scenario)
        graph = read_file(Path(choice["file"]), choice.get("tags"))
    else:
        graph = Graph(to_graph_def(scenario, nodes), nodes)
        fill_attrs(graph.definition.node)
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

"""The step `run`, by a Session on this machine's CPU."""

import re
from typing import Any

import tensorflow as tf
from common.answers import Json, Refusal, Unsupported, refusing, reject_faults
from common.server import limit_step
from common.tensors import from_array, to_array
from common.topology import devices_of, type_of
from tensorflow.core.lib.core import error_codes_pb2
from tensorflow.core.protobuf import config_pb2

from tensorflow_backend.devices import names_of
from tensorflow_backend.graphs import Graph, all_nodes, import_graph, load_graph
from tensorflow_backend.placement import place

# A collective waits for ever for a member that never comes.
COLLECTIVE_SECONDS = 10
SESSION_ATTEMPTS = 100


def local_cpu(number: int) -> str:
    return f"/job:localhost/replica:0/task:0/device:CPU:{number}"


def has_collectives(graph: Graph) -> bool:
    return any(node.op.startswith("Collective") for node in all_nodes(graph.definition))


def reject_shape_only_constants(graph: Graph) -> None:
    for node in graph.listed:
        if node["op"] == "Const" and "value" in node.get("attrs", {}):
            to_array(node["attrs"]["value"])


def move_to_local_cpus(graph: Graph, placed: dict[str, str], cpus: list[str]) -> None:
    """A Session has only one host's CPUs, so one of those stands for each CPU of the topology."""
    if not set(placed.values()) <= set(cpus):
        raise Unsupported("the graph is placed on accelerators, and the Session has only CPUs")
    if any(node.device for node in all_nodes(graph.definition)[len(graph.definition.node) :]):
        raise Unsupported("a function asks for a device by a name that the Session does not have")
    if has_collectives(graph):
        raise Unsupported("a collective's order depends on names that the Session does not have")
    for node in graph.definition.node:
        node.device = local_cpu(cpus.index(placed[node.name]))
        if "_class" in node.attr:
            del node.attr["_class"]


def open_session(graph: Any, cpus: int, soft_placement: bool) -> Any:
    config = tf.compat.v1.ConfigProto(
        device_count={"CPU": cpus, "GPU": 0}, allow_soft_placement=soft_placement
    )
    # Optimizers may remove an op that would have failed, or reorder arithmetic.
    config.graph_options.optimizer_options.opt_level = tf.compat.v1.OptimizerOptions.L0
    config.graph_options.rewrite_options.disable_meta_optimizer = True
    # conda-forge's build overlooks device_count in about half of its Sessions.
    for _ in range(SESSION_ATTEMPTS):
        session = tf.compat.v1.Session(graph=graph, config=config)
        if [device.name for device in session.list_devices()] == list(map(local_cpu, range(cpus))):
            return session
        session.close()
    raise Unsupported(f"TensorFlow would not make a Session with {cpus} CPUs")


def find_tensor(session: Any, name: str, role: str) -> Any:
    try:
        return session.graph.get_tensor_by_name(name if ":" in name else f"{name}:0")
    except (ValueError, KeyError) as error:
        # Python's exception has no code, so the runtime is asked for its own.
        session._make_callable_from_options(config_pb2.CallableOptions(**{role: [name]}))
        raise Unsupported(f"Python's Session cannot {role} '{name}': {error}") from error


def to_feeds(session: Any, tensors: Json) -> dict[Any, Any]:
    feeds = {find_tensor(session, name, "feed"): to_array(x) for name, x in tensors.items()}
    if not all(tensor.dtype.is_numpy_compatible for tensor in feeds):
        raise Unsupported("a Session cannot be fed the value of a resource variable")
    if any(tensor.dtype.as_numpy_dtype != array.dtype for tensor, array in feeds.items()):
        raise Unsupported("Python's Session converts a feed of another dtype without judging it")
    return feeds


def make_variables(graph: Graph, feeds: Json) -> Json:
    """Makes a variable of each resource placeholder that is fed, and gives the first values."""
    first_values = {}
    for node in graph.definition.node:
        name = next((key for key in (node.name, f"{node.name}:0") if key in feeds), None)
        is_placeholder = node.op == "Placeholder" and node.attr["dtype"].type == tf.resource
        if name is None or not is_placeholder:
            continue
        value = first_values[name] = to_array(feeds[name])
        node.op = "VarHandleOp"
        node.attr["dtype"].type = tf.as_dtype(value.dtype).as_datatype_enum
        node.attr["shape"].shape.CopyFrom(tf.TensorShape(value.shape).as_proto())
        node.attr["shared_name"].s = node.name.encode()
    return first_values


def reject_unfed_instance_keys(graph: Graph, feeds: Json) -> None:
    fed = {name.removesuffix(":0") for name in feeds}
    unfed = [n for n in graph.definition.node if n.op == "Placeholder" and n.name not in fed]
    if has_collectives(graph) and any(node.attr["dtype"].type == tf.int32 for node in unfed):
        raise Unsupported("only a call of the tf.function feeds its collectives' instance keys")


def fetch_outputs(graph: Graph, cpus: int, step: Json) -> Json:
    given = step.get("feeds", {})
    reject_unfed_instance_keys(graph, given)
    first_values = make_variables(graph, given)
    imported = import_graph(graph.definition)
    operations = imported.get_operations()
    targets = {op.name: op for op in operations if not op.outputs}
    targets |= {f"^{op.name}": op for op in operations}
    with open_session(imported, cpus, step.get("soft_placement", False)) as session:
        feeds = to_feeds(session, {name: given[name] for name in given if name not in first_values})
        for name, value in first_values.items():
            handle = find_tensor(session, name, "feed")
            session.run(tf.raw_ops.AssignVariableOp(resource=handle, value=value))
        fetches = {
            name: targets.get(name) or find_tensor(session, name, "fetch") for name in step["fetch"]
        }
        if graph.checkpoint is not None:
            saver = graph.saver
            session.run(saver.restore_op_name, {saver.filename_tensor_name: str(graph.checkpoint)})
        with refusing(ValueError):
            results = session.run(fetches, feeds)
    return {name: from_array(value) for name, value in results.items() if name not in targets}


def run(scenario: Json, step: Json) -> Json:
    reject_faults(scenario)
    if not step.get("fetch"):
        raise Unsupported("a Session runs only what is fetched")
    graph = load_graph(scenario)
    names = names_of(scenario)
    cpus = [name for name in names if type_of(name) == "CPU"]
    # This also gives a malformed graph the C++ importer's code, which Python's would hide.
    placed = place(scenario, step)["devices"]
    reject_shape_only_constants(graph)
    if any("memory" in device for device in devices_of(scenario) if device["name"] in cpus):
        raise Unsupported("a Session's CPUs cannot be given a memory limit")
    steered = "default_device" in step or any("kernels" in node for node in graph.listed)
    if steered or names != list(map(local_cpu, range(len(names)))):
        move_to_local_cpus(graph, placed, cpus)
    if has_collectives(graph):
        limit_step(COLLECTIVE_SECONDS)
    try:
        return {"outputs": fetch_outputs(graph, len(cpus), step)}
    except tf.errors.OpError as error:
        # Python puts its own stack before the kernel's message.
        message = re.sub(r"(?s)^Graph execution error:.*?\nNode: '[^\n]*\n", "", error.message)
        raise Refusal(error_codes_pb2.Code.Name(error.error_code), message) from error

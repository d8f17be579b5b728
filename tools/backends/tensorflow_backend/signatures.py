"""Fills in the attrs that a scenario may leave out, from TensorFlow's own op signatures."""

from collections.abc import Iterable
from functools import cache
from typing import Any

from tensorflow.core.framework.types_pb2 import DT_INVALID, DT_RESOURCE
from tensorflow.python.framework import op_def_registry

MOST_NESTED_LOOPS = 8
REF_OFFSET = 100  # Between a DataType and its ref.


@cache
def signature_of(op: str) -> Any:
    return op_def_registry.get(op)


def split_tensor(tensor: str) -> tuple[str, int]:
    node, colon, index = tensor.rpartition(":")
    return (node, int(index)) if colon and index.isdecimal() else (tensor, 0)


def data_inputs(node: Any) -> list[tuple[str, int]]:
    return [split_tensor(tensor) for tensor in node.input if not tensor.startswith("^")]


def producers_first(nodes: Iterable[Any]) -> list[Any]:
    """Cycles and dangling inputs are let through, for TensorFlow to judge."""
    unseen = {node.name: node for node in nodes}
    order: list[Any] = []
    for name in list(unseen):
        stack: list[tuple[str, Any]] = [(name, None)]
        while stack:
            name, finished = stack.pop()
            if finished is not None:
                order.append(finished)
            elif (node := unseen.pop(name, None)) is not None:
                stack.append((name, node))
                stack.extend((source, None) for source, _ in data_inputs(node))
    return order


def output_dtypes(node: Any) -> list[int]:
    """DT_INVALID where an attr is missing."""
    signature = signature_of(node.op)
    dtypes = []
    for arg in signature.output_arg if signature else ():
        if arg.type_list_attr in node.attr:
            dtypes += list(node.attr[arg.type_list_attr].list.type)
            continue
        dtype = node.attr[arg.type_attr].type if arg.type_attr in node.attr else arg.type
        count = node.attr[arg.number_attr].i if arg.number_attr in node.attr else 1
        dtypes += [dtype % REF_OFFSET] * count
    return dtypes


def output_names(node: Any) -> list[str]:
    """As a function's body spells them, such as "output:1"."""
    names = []
    for arg in signature_of(node.op).output_arg:
        count = node.attr[arg.number_attr].i if arg.number_attr else 1
        if arg.type_list_attr:
            count = len(node.attr[arg.type_list_attr].list.type)
        names += [f"{arg.name}:{number}" for number in range(count)]
    return names


def fill_from_inputs(node: Any, signature: Any, dtypes: list[int]) -> None:
    lengths: list[int | None] = []
    for arg in signature.input_arg:
        if arg.number_attr in node.attr:
            lengths.append(node.attr[arg.number_attr].i)
        elif arg.type_list_attr in node.attr:
            lengths.append(len(node.attr[arg.type_list_attr].list.type))
        else:
            lengths.append(None if arg.number_attr or arg.type_list_attr else 1)
    spare = max(len(dtypes) - sum(filter(None, lengths)), 0) // max(lengths.count(None), 1)
    for arg, stated in zip(signature.input_arg, lengths, strict=True):
        length = spare if stated is None else stated
        own, dtypes = dtypes[:length], dtypes[length:]
        if stated is None and arg.number_attr:
            node.attr[arg.number_attr].i = length
        elif stated is None and all(own):
            node.attr[arg.type_list_attr].list.SetInParent()
            node.attr[arg.type_list_attr].list.type[:] = own
        if arg.type_attr and arg.type_attr not in node.attr and any(own):
            node.attr[arg.type_attr].type = next(filter(None, own))


def fill_attrs(nodes: Iterable[Any]) -> dict[str, list[int]]:
    """Returns the dtypes of each node's outputs."""
    outputs: dict[str, list[int]] = {}
    held: dict[str, int] = {}  # The dtype of the variable that a node's handle refers to.
    order = producers_first(nodes)
    # In a loop some node comes before its producer, so it takes more than one turn.
    loops = sum(node.op.endswith("NextIteration") for node in order)
    for node in order * (1 + 2 * min(loops, MOST_NESTED_LOOPS)):
        if (signature := signature_of(node.op)) is None:
            continue
        sources = data_inputs(node)
        dtypes = [
            outputs[name][index] if index < len(outputs.get(name, ())) else DT_INVALID
            for name, index in sources
        ]
        fill_from_inputs(node, signature, dtypes)
        variable = held.get(sources[0][0]) if dtypes[:1] == [DT_RESOURCE] else None
        for attr in signature.attr:
            if attr.name in node.attr:
                continue
            if attr.name == "dtype" and variable:
                node.attr["dtype"].type = variable
            elif attr.name == "dtype" and "value" in node.attr:
                node.attr["dtype"].type = node.attr["value"].tensor.dtype
            elif attr.HasField("default_value"):
                node.attr[attr.name].CopyFrom(attr.default_value)
        if node.op == "VarHandleOp" and "dtype" in node.attr:
            held[node.name] = node.attr["dtype"].type
        elif variable:
            held[node.name] = variable
        outputs[node.name] = output_dtypes(node)
    return outputs

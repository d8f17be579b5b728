"""Converts a node's attrs from plain JSON to TensorFlow's AttrValue."""

from functools import cache
from typing import Any

import tensorflow as tf
from common.answers import Json, Unsupported
from common.tensors import NUMPY_NAMES, to_array, xla_name

# For each kind of attr that JSON has too: AttrValue's field, and the JSON types that it takes.
PLAIN_KINDS: dict[str, tuple[str, tuple[type, ...]]] = {
    "bool": ("b", (bool,)),
    "int": ("i", (int,)),
    "float": ("f", (float, int)),
    "string": ("s", (str,)),
}


@cache
def to_dtype(name: str) -> int:
    base = name.removesuffix("_ref")
    try:
        dtype = tf.as_dtype(NUMPY_NAMES.get(xla_name(base), base) + name[len(base) :])
    except TypeError:
        raise Unsupported(f"TensorFlow has no dtype '{name}'") from None
    return int(dtype.as_datatype_enum)


def to_shape(sizes: list[int] | None) -> Json:
    return {"unknown_rank": True} if sizes is None else {"dim": [{"size": n} for n in sizes]}


def to_tensor(tensor: Json) -> Json:
    """Without values it is all zeros, which costs no memory in a TensorProto."""
    proto = {"dtype": to_dtype(tensor["dtype"]), "tensor_shape": to_shape(tensor["shape"])}
    if "values" in tensor or "fill" in tensor:
        proto["tensor_content"] = to_array(tensor).tobytes()
    return proto


def kind_of(value: Any) -> str:
    """The kind of an attr that the op does not declare."""
    if isinstance(value, list):
        return f"list({kind_of(value[0]) if value else 'string'})"
    return next((k for k, (_, types) in PLAIN_KINDS.items() if type(value) in types), "other")


def to_field(kind: str, value: Any) -> tuple[str, Any]:
    if kind == "type" and isinstance(value, str):
        return kind, to_dtype(value)
    if kind == "shape" and isinstance(value, list | None):
        return kind, to_shape(value)
    if kind == "func" and isinstance(value, str):
        return kind, {"name": value}
    if kind == "tensor" and isinstance(value, dict):
        return kind, to_tensor(value)
    if kind == "float" and value in ("nan", "inf", "-inf"):
        return "f", float(value)
    if kind in PLAIN_KINDS and type(value) in PLAIN_KINDS[kind][1]:
        return PLAIN_KINDS[kind][0], value.encode() if kind == "string" else value
    raise Unsupported(f"{value!r} cannot be written as an attr of kind {kind}")


def to_attr(kind: str, value: Any) -> Any:
    if not kind.startswith("list(") or not isinstance(value, list):
        return tf.compat.v1.AttrValue(**dict([to_field(kind, value)]))
    fields = [to_field(kind[5:-1], item) for item in value]
    return tf.compat.v1.AttrValue(list={fields[0][0]: [x for _, x in fields]} if fields else {})

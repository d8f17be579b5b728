"""Prints the op and kernel registries of the TensorFlow that runs this script, as JSON."""

import json
import os
import sys
from typing import Any

# XLA's kernels enter the registry only when its devices are created.
if "--xla" in sys.argv:
    os.environ["TF_XLA_FLAGS"] = "--tf_xla_enable_xla_devices"

import tensorflow as tf
from tensorflow.core.framework import op_def_pb2
from tensorflow.python.client import pywrap_tf_session
from tensorflow.python.framework import kernels
from tensorflow.python.ops import gen_tpu_ops


def describe_arg(arg: Any) -> dict[str, Any]:
    return {
        "name": arg.name,
        "type": arg.type,
        "type_attr": arg.type_attr,
        "number_attr": arg.number_attr,
        "type_list_attr": arg.type_list_attr,
        "is_ref": arg.is_ref,
    }


def describe_attr(attr: Any) -> dict[str, Any]:
    default = None
    if attr.HasField("default_value"):
        if attr.type == "type":
            default = [attr.default_value.type]
        elif attr.type == "list(type)":
            default = list(attr.default_value.list.type)
        elif attr.type == "int":
            default = [attr.default_value.i]
    return {
        "kind": attr.type,
        "default": default,
        "minimum": attr.minimum if attr.has_minimum else 0,
        "allowed": list(attr.allowed_values.list.type),
    }


def main() -> None:
    if "--xla" in sys.argv:
        tf.config.list_logical_devices()
    listing = pywrap_tf_session.TF_GetBuffer(pywrap_tf_session.TF_GetAllOpList())
    ops = {
        op.name: {
            "inputs": [describe_arg(arg) for arg in op.input_arg],
            "outputs": [describe_arg(arg) for arg in op.output_arg],
            "attrs": {attr.name: describe_attr(attr) for attr in op.attr},
            "stateful": op.is_stateful,
            "tpu_op": hasattr(gen_tpu_ops, op.name),
            "kernels": [],
        }
        for op in op_def_pb2.OpList.FromString(listing).op
    }
    for kernel in kernels.get_all_registered_kernels().kernel:
        if kernel.op in ops and not kernel.label:
            types = {
                constraint.name: list(constraint.allowed_values.list.type)
                for constraint in kernel.constraint
            }
            ops[kernel.op]["kernels"].append(
                {"device": kernel.device_type, "priority": kernel.priority, "types": types}
            )
    json.dump(ops, sys.stdout)


if __name__ == "__main__":
    main()

"""Prints podsim's op table from two registry dumps: make_table.py KERNELS.json CURRENT.json.

Kernels come from the first, a CUDA build. Signatures, the ops that XLA compiles and the kernels
of newer ops come from the second. sim/model/op_table.cc describes the lines.
"""

import json
import sys
from pathlib import Path
from typing import Any

Op = dict[str, Any]
Kernel = tuple[str, int, dict[str, int]]

DEVICES = ("CPU", "GPU", "DEFAULT", "TPU", "TPU_SYSTEM", "XLA_CPU", "XLA_GPU")
SYSTEM_OPS = ("ConfigureDistributedTPU", "ConfigureTPUEmbedding", "ShutdownDistributedTPU")


def mask(dtypes: list[int]) -> int:
    return sum(1 << dtype for dtype in set(dtypes))


def merge_kernels(kernels: list[Kernel]) -> list[Kernel]:
    """Joins kernels that differ in the dtypes of one attr alone."""
    for attr in sorted({attr for _, _, types in kernels for attr in types}):
        merged: dict[str, Kernel] = {}
        for device, priority, types in kernels:
            rest = sorted((name, 0 if name == attr else bits) for name, bits in types.items())
            twin = merged.setdefault(repr((device, priority, rest)), (device, priority, types))
            if attr in types:
                twin[2][attr] |= types[attr]
        kernels = list(merged.values())
    return kernels


def format_kernels(name: str, op: Op, source: Op, attrs: list[str]) -> str:
    kernels = [
        (k["device"], k["priority"], {a: mask(t) for a, t in k["types"].items() if a in attrs})
        for k in source["kernels"]
        if k["device"] in DEVICES
    ]
    if not kernels and (op["tpu_op"] or name.startswith("TPU")):
        kernels = [("TPU_SYSTEM" if name in SYSTEM_OPS else "TPU", 0, {})]
    entries = {
        " ".join(
            [f"{device}@{priority}" if priority else device]
            + [f"{attrs.index(attr)}={bits:x}" for attr, bits in sorted(types.items())]
        )
        for device, priority, types in merge_kernels(kernels)
    }
    return ";".join(sorted(entries))


def format_attr(name: str, attr: Op) -> str:
    kind = {"type": "t", "list(type)": "l", "int": "n"}[attr["kind"]]
    bound = attr["minimum"] if kind == "n" else mask(attr["allowed"])
    text = f"{name}:{kind}:{bound:x}"
    if attr["default"] is None:
        return text
    return text + ":" + ",".join(f"{value:x}" for value in attr["default"])


def format_arg(arg: Op, attrs: list[str]) -> str:
    attr = arg["type_attr"] or arg["type_list_attr"]
    text = str(attrs.index(attr)) if attr else f"#{arg['type']:x}"
    if arg["number_attr"]:
        text += f"*{attrs.index(arg['number_attr'])}"
    return "&" + text if arg["is_ref"] else text


def format_op(name: str, op: Op, kernel_source: Op) -> str:
    counts = {arg["number_attr"] for arg in op["inputs"] + op["outputs"]}
    attrs = [a for a, attr in op["attrs"].items() if "type" in attr["kind"] or a in counts]
    compiled = any(kernel["device"] == "XLA_CPU" for kernel in op["kernels"])
    return "|".join(
        [
            name,
            "s" * op["stateful"] + "x" * compiled,
            " ".join(format_attr(attr, op["attrs"][attr]) for attr in attrs),
            " ".join(format_arg(arg, attrs) for arg in op["inputs"]),
            " ".join(format_arg(arg, attrs) for arg in op["outputs"]),
            format_kernels(name, op, kernel_source, attrs),
            *[" ".join(arg["name"] for arg in op["outputs"])] * (len(op["outputs"]) > 1),
        ]
    )


def main() -> None:
    cuda, current = (json.loads(Path(path).read_text(encoding="utf-8")) for path in sys.argv[1:3])
    for name, op in sorted((cuda | current).items()):
        print(format_op(name, op, cuda.get(name, op)))


if __name__ == "__main__":
    main()

"""The graph of the placement benchmarks: square, in layers, on 8 hosts of a CPU and 8 GPUs.

A tenth of the nodes ask for a partial device, and a twentieth are colocated with an input. Every
request can be met without soft placement.
"""

import json
import math
import random
from pathlib import Path
from typing import Any

HOSTS = 8
GPUS = 8
# Each with its number of inputs.
OPS = [("AddV2", 2), ("MatMul", 2)] * 2 + [("Mul", 2), ("Relu", 1), ("Tanh", 1), ("Identity", 1)]


def draw_device(draws: random.Random) -> str:
    task = f"/task:{draws.randrange(HOSTS)}"
    gpu = f"/device:GPU:{draws.randrange(GPUS)}"
    return draws.choice([task, gpu, f"/job:worker{task}{gpu}", f"{task}/device:CPU:0"])


def draw_node(number: int, width: int, draws: random.Random) -> dict[str, Any]:
    node: dict[str, Any] = {"name": f"n{number}"}
    if number < width:
        node |= {"op": "Placeholder", "attrs": {"dtype": "f32", "shape": [2, 2]}}
    else:
        op, inputs = draws.choice(OPS)
        layer_before = (number // width - 1) * width
        sources = [f"n{layer_before + draws.randrange(width)}" for _ in range(inputs)]
        node |= {"op": op, "inputs": sources}
    share = draws.random()
    if share < 0.10:
        node["device"] = draw_device(draws)
    elif share < 0.15 and "inputs" in node:
        node["colocate_with"] = node["inputs"][:1]
    return node | {"kernels": ["CPU", "GPU"]}


def write_graph(nodes: int, step: dict[str, object], path: Path) -> Path:
    """Writes a node at a time, since a child's peak memory starts from this process's."""
    local = ["CPU:0", *(f"GPU:{gpu}" for gpu in range(GPUS))]
    names = [f"/job:worker/replica:0/task:{t}/device:{d}" for t in range(HOSTS) for d in local]
    devices = [{"name": name} for name in names]
    head = json.dumps({"topology": {"devices": devices}, "steps": [step]}).removesuffix("}")
    draws = random.Random(0)
    width = math.isqrt(nodes)
    with path.open("w") as file:
        file.write(head + ',"graph":[')
        for number in range(nodes):
            file.write("," if number else "")
            file.write(json.dumps(draw_node(number, width, draws), separators=(",", ":")))
        file.write("]}\n")
    return path

"""Checks podsim's memory and FLOPs for large modules against XLA's own figures.

usage: check_hlo_figures.py PODSIM FOLDER

FOLDER has the modules, a scenario for each, and xla_figures.txt.
"""

import json
import re
import subprocess
import sys
from pathlib import Path

POINTER_BYTES = 8


def passes(podsim: str, module: Path, text: str) -> bool:
    xla = {key: int(value) for key, value in re.findall(r"\.(\w+): (\d+)", text)}
    command = [podsim, "run", "--json", str(module.with_suffix(".json"))]
    answer = json.loads(subprocess.check_output(command))["answers"][0]
    arguments, outputs, aliased, temporaries = (
        xla[f"{part}_size_in_bytes"] for part in ("argument", "output", "alias", "temp")
    )
    tuple_table = POINTER_BYTES * len(answer["outputs"][0])
    rows = [
        ("arguments", answer["memory"]["argument_bytes"], arguments, 0.0),
        ("outputs", answer["memory"]["output_bytes"], outputs - tuple_table, 0.0),
        ("peak", answer["max_memory"], arguments + outputs - aliased + temporaries, 0.2),
    ]
    # XLA counts the body of a loop once.
    if "'scan': False" in text:
        rows.append(("flops", answer["flops"], xla["flops"], 0.05))
    print(
        module.name, *(f"{what} {ours / true - 1:+.3%}" for what, ours, true, _ in rows), sep=", "
    )
    return all(abs(ours - true) <= share * true for _, ours, true, share in rows)


def main() -> int:
    podsim, folder = sys.argv[1], Path(sys.argv[2])
    text = (folder / "xla_figures.txt").read_text()
    sections = re.findall(r"^(\S+\.hlo)\n((?:  .*\n?)+)", text, re.MULTILINE)
    results = [passes(podsim, folder / name, figures) for name, figures in sections]
    return 0 if results and all(results) else 1


if __name__ == "__main__":
    sys.exit(main())

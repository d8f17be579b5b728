"""Runs compiled XLA programs in podsim, beside JAX compiling programs of the same kinds."""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path

from measure import PODSIM, REPEATS, Report, best_of, build

FAULTS = {
    "no fault": [],
    "a straggler": [{"slow": 37, "factor": 2}],
    "a cut link": [{"cut": [0, 1]}],
    "a link cut after 1 s": [{"cut": [0, 1], "at": "1s"}],
}


def jax_seconds(python: Path, kind: str) -> float:
    command: list[str | Path] = [python, Path(__file__).with_name("jax_programs.py"), kind]
    return min(float(subprocess.check_output(command)) for _ in range(REPEATS))


def compare(recorded: Path, python: Path, folder: Path) -> int:
    report = Report()
    compile_seconds = jax_seconds(python, "large")
    print(f"JAX compiles an 80-layer step for 256 devices in {compile_seconds:.2f} s")
    scenario, output = folder / "scenario.json", folder / "output"
    module = recorded.resolve() / "hlo_large/transformer_256.hlo"
    for name, faults in FAULTS.items():
        step = {"do": "run", "hlo": str(module), "faults": faults}
        scenario.write_text(json.dumps({"topology": "tpu-v5p-512", "steps": [step]}))
        cost = best_of([PODSIM, "run", "--json", scenario], output)
        most = min(3, compile_seconds) * (10 if faults else 1)
        report.at_most(f"transformer_256, {name}", cost.wall_seconds, "s", most)
        report.at_most("  its peak memory", cost.peak_megabytes, "MB", 500)
    count = len(list((recorded / "hlo").glob("*.json")))
    ours = best_of([PODSIM, "run", "--jobs", "1", recorded / "hlo"], output).wall_seconds
    report.speedup(f"{count} programs with values", ours, count * jax_seconds(python, "small"), 20)
    return report.missed


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recorded", type=Path, help="the folder that has hlo and hlo_large")
    parser.add_argument("python", type=Path, help="a Python that has JAX")
    arguments = parser.parse_args()
    build()
    with tempfile.TemporaryDirectory() as folder:
        return 1 if compare(arguments.recorded, arguments.python, Path(folder)) else 0


if __name__ == "__main__":
    sys.exit(main())

"""Runs compiled XLA programs in podsim, beside JAX compiling them."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

from measure import PODSIM, REPEATS, Report, best_of, build, script_in

FAULTS = {
    "no fault": [],
    "a straggler": [{"slow": 37, "factor": 2}],
    "a cut link": [{"cut": [0, 1]}],
    "a link cut after 1 s": [{"cut": [0, 1], "at": "1s"}],
}


def jax_seconds(kind: str, folder: Path) -> float:
    command = [*script_in("jax", "jax_programs.py"), kind, folder]
    return min(float(subprocess.check_output(command)) for _ in range(REPEATS))


def compare(folder: Path) -> int:
    report = Report()
    compile_seconds = jax_seconds("large", folder)
    print(f"JAX compiles an 80-layer step for 256 devices in {compile_seconds:.2f} s")
    scenario, output = folder / "scenario.json", folder / "output"
    module = folder / "large.hlo"
    for name, faults in FAULTS.items():
        step = {"do": "run", "hlo": str(module), "faults": faults}
        scenario.write_text(json.dumps({"topology": "tpu-v5p-512", "steps": [step]}))
        cost = best_of([PODSIM, "run", "--json", scenario], output)
        most = min(3, compile_seconds) * (10 if faults else 1)
        report.at_most(f"that step, {name}", cost.wall_seconds, "s", most)
        report.at_most("  its peak memory", cost.peak_megabytes, "MB", 500)
    small = folder / "small"
    small.mkdir()
    theirs = jax_seconds("small", small)
    ours = best_of([PODSIM, "run", "--jobs", "1", small], output).wall_seconds
    report.speedup("nine programs with values", ours, theirs, 20)
    return report.missed


def main() -> int:
    build()
    with tempfile.TemporaryDirectory() as folder:
        return 1 if compare(Path(folder)) else 0


if __name__ == "__main__":
    sys.exit(main())

"""Runs podsim beside SimGrid on the same traffic, and checks that their simulated times agree."""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path

from measure import PODSIM, Cost, Report, best_of, build, step_seconds

GIB = 1 << 30
# JAX's rate on the recorded collectives, from when they were recorded.
JAX_COLLECTIVES_A_SECOND = 32


class Comparison:
    def __init__(self, simgrid: Path, folder: Path) -> None:
        self.simgrid = simgrid
        self.folder = folder
        self.report = Report()

    def podsim(self, scenario: Path) -> Cost:
        return best_of([PODSIM, "run", "--json", "--jobs=1", scenario], self.folder / "podsim.out")

    def peer(self, workload: str, topology: str) -> Cost:
        return best_of([self.simgrid, workload, topology], self.folder / f"{workload}.out")

    def collective(self, topology: dict[str, object], **step: object) -> Cost:
        path = self.folder / "collective.json"
        steps = [{"do": "collective", "bytes": GIB, **step}]
        path.write_text(json.dumps({"topology": topology, "steps": steps}))
        return self.podsim(path)

    def beside(self, what: str, ours: Cost, theirs: Cost, least: float, percent: float) -> None:
        self.report.speedup(what, ours.cpu_seconds, theirs.cpu_seconds, least)
        simulated = json.loads(ours.output.read_text())["answers"][0]["time_ns"]
        true = json.loads(theirs.output.read_text())["time_ns"]
        self.report.at_most(
            "  its simulated time differs by", abs(simulated / true - 1) * 100, "%", percent
        )

    def run(self, recorded: Path | None) -> None:
        switch: dict[str, object] = {"preset": "switch", "count": 1024}
        ring = self.peer("ring", "switch:1024")
        ours = self.collective(switch, op="all_reduce", algorithm="ring")
        self.beside("ring all-reduce, switch of 1,024", ours, ring, 200, 1)
        ours = self.collective(switch, op="all_reduce", algorithm="ring", fast_paths=False)
        self.beside("the same, with fast paths off", ours, ring, 20, 1)

        ours = self.collective(
            {"preset": "torus", "dims": [7, 5, 5]}, op="all_to_all", algorithm="direct"
        )
        self.beside(
            "direct all-to-all, torus 7x5x5", ours, self.peer("direct", "torus:7x5x5"), 30, 1
        )

        irregular = self.folder / "irregular.json"
        command: list[str | Path] = [self.simgrid, "blocking", "torus:7x7x5", "print=scenario"]
        irregular.write_bytes(subprocess.check_output(command))
        blocking = self.peer("blocking", "torus:7x7x5")
        self.beside("irregular blocking, torus 7x7x5", self.podsim(irregular), blocking, 6, 3)
        self.report.speedup(
            "the same, the engine alone", step_seconds(irregular), blocking.cpu_seconds, 8
        )

        large: dict[str, dict[str, object]] = {
            "torus 16x20x28": {"preset": "torus", "dims": [16, 20, 28]},
            "switch of 100,000": {"preset": "switch", "count": 100_000},
            "tpu-v5p-16x20x28": {"preset": "tpu-v5p-16x20x28"},
            "12,500 dgx-h100": {"preset": "dgx-h100", "hosts": 12_500},
        }
        for name, topology in large.items():
            ours = self.collective(topology, op="all_reduce")
            self.report.at_most(f"auto all-reduce, {name}", ours.cpu_seconds, "s", ring.cpu_seconds)
            self.report.at_most("  its peak memory", ours.peak_megabytes, "MB", 2000)
            empty = self.folder / "empty.json"
            empty.write_text(json.dumps({"topology": topology, "steps": [{"do": "device_name", "name": "CPU:0"}]}))
            self.report.at_most("  loading it", self.podsim(empty).cpu_seconds, "s", 1)

        if recorded is not None:
            count = len(recorded.read_text().splitlines())
            seconds = self.podsim(recorded).cpu_seconds
            self.report.speedup(
                f"{count} recorded collectives, against JAX",
                seconds,
                count / JAX_COLLECTIVES_A_SECOND,
                100,
            )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("peer", type=Path, help="the folder of the SimGrid peer's sources")
    parser.add_argument("--recorded", type=Path, help="a .jsonl file of collectives that JAX ran")
    arguments = parser.parse_args()
    build()
    with tempfile.TemporaryDirectory() as folder:
        simgrid = subprocess.check_output(["sh", arguments.peer / "build.sh", folder], text=True)
        comparison = Comparison(Path(simgrid.strip()), Path(folder))
        comparison.run(arguments.recorded)
        return 1 if comparison.report.missed else 0


if __name__ == "__main__":
    sys.exit(main())

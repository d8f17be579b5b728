"""Runs podsim beside SimGrid on the same traffic, and checks that their simulated times agree."""

import json
import math
import random
import sys
import tempfile
from pathlib import Path

from measure import PODSIM, ROOT, Cost, Report, best_of, build, step_seconds

GIB = 1 << 30
ROUNDS = 200


def write_irregular(sizes: list[int], folder: Path) -> tuple[Path, Path]:
    """The same traffic as a scenario and as the SimGrid driver's input.

    In each round the devices form one random cycle, and each sends the next from 64 KiB to 4 MiB.
    Every other device of the cycle sends before it receives, so blocking calls cannot deadlock.
    """
    draws = random.Random(1)
    devices = math.prod(sizes)
    programs: list[list[dict[str, object]]] = [[] for _ in range(devices)]
    plan = []
    for _ in range(ROUNDS):
        cycle = draws.sample(range(devices), devices)
        sent = [draws.randint(64 << 10, 4 << 20) for _ in cycle]
        lines = {}
        for place, device in enumerate(cycle):
            receiver = cycle[(place + 1) % devices]
            send = {"op": "send", "to": receiver, "bytes": sent[place]}
            receive = {"op": "recv", "from": cycle[place - 1], "bytes": sent[place - 1]}
            sends_first = place % 2 == 0
            programs[device] += [send, receive] if sends_first else [receive, send]
            lines[device] = f"{receiver} {sent[place]} {int(sends_first)}\n"
        plan += [lines[device] for device in range(devices)]
    step = {"do": "run", "programs": dict(enumerate(programs))}
    scenario = {"topology": {"preset": "torus", "dims": sizes}, "steps": [step]}
    (folder / "irregular.json").write_text(json.dumps(scenario, separators=(",", ":")))
    (folder / "irregular.txt").write_text("".join(plan))
    return folder / "irregular.json", folder / "irregular.txt"


class Comparison:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.report = Report()

    def podsim(self, scenario: Path) -> Cost:
        return best_of([PODSIM, "run", "--json", "--jobs=1", scenario], self.folder / "podsim.out")

    def peer(self, workload: str, *numbers: int, stdin: Path | None = None) -> Cost:
        driver = ROOT / "build/podsim_simgrid"
        return best_of(
            [driver, workload, *map(str, numbers)], self.folder / f"{workload}.out", stdin
        )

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

    def run(self) -> None:
        switch: dict[str, object] = {"preset": "switch", "count": 1024}
        ring = self.peer("ring", 1024, GIB)
        ours = self.collective(switch, op="all_reduce", algorithm="ring")
        self.beside("ring all-reduce, switch of 1,024", ours, ring, 200, 1)
        ours = self.collective(switch, op="all_reduce", algorithm="ring", fast_paths=False)
        self.beside("the same, with fast paths off", ours, ring, 20, 1)

        ours = self.collective(
            {"preset": "torus", "dims": [7, 5, 5]}, op="all_to_all", algorithm="direct"
        )
        self.beside(
            "direct all-to-all, torus 7x5x5", ours, self.peer("direct", 7, 5, 5, GIB), 30, 1
        )

        irregular, plan = write_irregular([7, 7, 5], self.folder)
        blocking = self.peer("blocking", 7, 7, 5, ROUNDS, stdin=plan)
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
            empty.write_text(
                json.dumps(
                    {"topology": topology, "steps": [{"do": "device_name", "name": "CPU:0"}]}
                )
            )
            self.report.at_most("  loading it", self.podsim(empty).cpu_seconds, "s", 1)


def main() -> int:
    build()
    with tempfile.TemporaryDirectory() as folder:
        comparison = Comparison(Path(folder))
        comparison.run()
        return 1 if comparison.report.missed else 0


if __name__ == "__main__":
    sys.exit(main())

"""Times the simulation of a training step of a 70B model on 1,024 GPUs."""

import json
import sys
import tempfile
from pathlib import Path

from measure import PODSIM, Report, best_of, build

STEP = {"do": "train", "model": "llama3-70b", "seq": 8192, "global_batch": 1024, "tp": 8, "pp": 4}
VARIANTS: dict[str, dict[str, object]] = {
    "1F1B": {"micro_batch": 1},
    "interleaved": {"micro_batch": 1, "interleave": 5},
    "a straggler": {"micro_batch": 1, "faults": [{"slow": 700, "factor": 1.5}]},
    "FSDP": {"stack": "fsdp", "tp": 1, "pp": 1, "recompute": "full"},
}


def compare(folder: Path) -> int:
    report = Report()
    scenario, output = folder / "scenario.json", folder / "output"
    command: list[str | Path] = [PODSIM, "run", "--json", scenario]
    topology = {"preset": "dgx-h100", "hosts": 128}
    for name, keys in VARIANTS.items():
        scenario.write_text(json.dumps({"topology": topology, "steps": [STEP | keys]}))
        cost = best_of(command, output)
        report.at_most(f"70B on 1,024 GPUs, {name}", cost.wall_seconds, "s", 3)
        report.at_most("  its peak memory", cost.peak_megabytes, "MB", 500)
        if name == "1F1B":
            plain = STEP | keys | {"fast_paths": False}
            scenario.write_text(json.dumps({"topology": topology, "steps": [plain]}))
            in_full = best_of(command, output, repeats=1)
            report.speedup("  against no fast paths", cost.wall_seconds, in_full.wall_seconds, 10)
    return report.missed


def main() -> int:
    build()
    with tempfile.TemporaryDirectory() as folder:
        return 1 if compare(Path(folder)) else 0


if __name__ == "__main__":
    sys.exit(main())

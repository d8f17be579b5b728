"""Plans and runs a large shape-only graph beside TensorFlow's Placer, and scales replicas."""

import argparse
import json
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from measure import PODSIM, Report, best_of, build
from placer import write_graph


def write_replicas(replicas: int, folder: Path) -> Path:
    """Twenty layers and a sum over all replicas, on a slice with a TPU for each."""
    groups = {"dtype": "s32", "shape": [1, replicas], "fill": "iota"}
    value = {"dtype": "f32", "shape": [1024, 1024]}
    body: list[object] = [{"name": "n0", "op": "Const", "attrs": {"value": value}}]
    body += [{"name": f"n{i + 1}", "op": "MatMul", "inputs": [f"n{i}", "n0"]} for i in range(20)]
    body.append({"name": "all", "op": "Const", "attrs": {"value": groups}})
    body.append({"name": "sum", "op": "CrossReplicaSum", "inputs": ["n20", "all"]})
    region = {"replicas": replicas, "cores_per_replica": 1, "body": body, "outputs": ["sum"]}
    graph: list[dict[str, object]] = [{"name": "step", "op": "Replicate", **region}]
    path = folder / f"replicas-{replicas}.json"
    scenario = {"topology": f"tpu-v5p-{2 * replicas}", "graph": graph, "steps": [{"do": "run"}]}
    path.write_text(json.dumps(scenario))
    return path


def compare(peer: Path, nodes: int, folder: Path) -> int:
    report = Report()
    few, many = (
        best_of(
            [PODSIM, "run", "--json", write_replicas(count, folder)], folder / "out"
        ).cpu_seconds
        for count in (64, 1024)
    )
    report.at_most("1,024 replicas against 64", many / few, "x the time", 24)
    backend = folder / "tensorflow"
    subprocess.run(["bash", peer / "build.sh", backend], check=True, stdout=subprocess.DEVNULL)
    placing = write_graph(peer, nodes, folder)
    running = folder / "run.json"
    running.write_text(placing.read_text().replace('"place"', '"run","shape_only":true'))
    ours = best_of([PODSIM, "run", "--json", running], folder / "podsim.out", repeats=1)
    theirs = best_of([backend, "--time"], folder / "tensorflow.out", stdin=placing, repeats=1)
    placer = float(re.findall(r"placer_cpu_s\W+([\d.]+)", theirs.errors)[0])
    report.speedup("planning and running, against placing", ours.cpu_seconds, placer, 1)
    report.at_most("its peak memory", ours.peak_megabytes, "MB", theirs.peak_megabytes)
    return report.missed


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("peer", type=Path, help="the folder of the TensorFlow peer's sources")
    parser.add_argument("--nodes", type=int, default=1_000_000)
    arguments = parser.parse_args()
    build()
    with tempfile.TemporaryDirectory() as folder:
        return 1 if compare(arguments.peer, arguments.nodes, Path(folder)) else 0


if __name__ == "__main__":
    sys.exit(main())

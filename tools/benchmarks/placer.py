"""Places and runs a layered graph beside TensorFlow's Placer, and checks that the two agree."""

import argparse
import json
import sys
import tempfile
from pathlib import Path

from layered_graph import write_graph
from measure import PODSIM, ROOT, Cost, Report, best_of, build, script_in, step_seconds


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


def podsim(scenario: Path, repeats: int = 3) -> Cost:
    command: list[str | Path] = [PODSIM, "run", "--json", scenario]
    return best_of(command, scenario.with_suffix(".out"), repeats=repeats)


def compare(nodes: int, folder: Path) -> int:
    large = write_graph(nodes, {"do": "place"}, folder / "large.json")
    small = write_graph(nodes // 10, {"do": "place"}, folder / "small.json")
    running = write_graph(nodes, {"do": "run", "shape_only": True}, folder / "running.json")
    example = ROOT / "scenarios/placement/variables.json"
    start = best_of([PODSIM, "run", example], folder / "example.out", repeats=20)
    tenth, ours, run = podsim(small), podsim(large), podsim(running, repeats=1)
    few, many = (podsim(write_replicas(count, folder)).cpu_seconds for count in (64, 1024))
    peer = [*script_in("tensorflow", "tensorflow_placer.py"), large]
    theirs = json.loads(best_of(peer, folder / "tensorflow.out", repeats=1).output.read_text())
    placer = theirs["placer_seconds"]

    report = Report()
    report.speedup("the placer alone", step_seconds(large), placer, 30)
    report.speedup("podsim run --json, against that placer alone", ours.cpu_seconds, placer, 10)
    report.at_most("its peak memory", ours.peak_megabytes, "MB", 800)
    report.at_most("ten times the nodes", ours.cpu_seconds / tenth.cpu_seconds, "x the time", 13)
    report.at_most("a small scenario, with start-up", start.wall_seconds * 1000, "ms", 10)
    placed = json.loads(ours.output.read_text())["answers"][0]["devices"]
    differing = sum(placed[node] != device for node, device in theirs["devices"].items())
    report.at_most("nodes placed differently", differing, f"of {len(theirs['devices'])}", 0)
    report.speedup("planning and running, against placing", run.cpu_seconds, placer, 1)
    report.at_most("its peak memory", run.peak_megabytes, "MB", 2400)
    report.at_most("1,024 replicas against 64", many / few, "x the time", 16)
    return report.missed


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, default=1_000_000)
    nodes = parser.parse_args().nodes
    build()
    with tempfile.TemporaryDirectory() as folder:
        return 1 if compare(nodes, Path(folder)) else 0


if __name__ == "__main__":
    sys.exit(main())

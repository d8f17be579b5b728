"""Checks the importers and the presets' timing against users' published files.

usage: check_real_files.py PODSIM FOLDER

FOLDER has a README.md that states each file's facts; the expected figures are read from it.
"""

import json
import re
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path
from typing import Any

Topology = dict[str, Any]
KINDS = ("nvidia_smi_topo", "nccl_xml", "jax_devices", "tf_config")


def describe(podsim: str, path: Path) -> "subprocess.CompletedProcess[str]":
    command = [podsim, "topology", str(path), "--json"]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def number(pattern: str, facts: str) -> int:
    found = re.search(pattern, facts)
    if found is None:
        raise ValueError(f"no {pattern!r} in {facts!r}")
    return int(found.group(1))


def nvlink_rates(facts: str) -> Counter[float]:
    """How many links of each rate the stated pairs make: to a switch, or pair by pair."""
    gpus = number(r"(\d+) GPUs", facts)
    pairs = {int(k): int(n) for k, n in re.findall(r"NV(\d+) x(\d+)", facts)}
    return Counter({k * 25e9: gpus if k * (gpus - 1) > 18 else n for k, n in pairs.items()})


def compare(kind: str, facts: str, topology: Topology) -> tuple[object, object]:
    """What the facts say, and what was read."""
    devices = topology["devices"]
    gpus = sum(":GPU:" in device["name"] for device in devices)
    nics = sum(":nic" in name for name in topology["switches"])
    hosts = {device["name"].rpartition("/")[0] for device in devices}
    if kind == "nvidia_smi_topo":
        rates = Counter(link["bandwidth"] for link in topology["links"] if "kind" not in link)
        stated = number(r"(\d+) GPUs", facts), number(r"(\d+) NIC columns", facts)
        return (*stated, nvlink_rates(facts)), (gpus, nics, rates)
    if kind == "nccl_xml":
        cards = number(r"\(NIC\) (\d+)", facts) or number(r"<net> (\d+)", facts)
        return (number(r"\(GPU\) (\d+)", facts), cards), (gpus, nics)
    if kind == "jax_devices":
        tpus = [device for device in devices if "id" in device]
        first = [tpu["id"] for tpu in tpus if "/task:0/" in tpu["name"]]
        owned = json.loads(facts.split("owns ids ")[1].split(";")[0])
        counts = number(r"(\d+) devices", facts), number(r"(\d+) hosts", facts)
        return (*counts, owned), (len(tpus), len(hosts), first)
    jobs = Counter({job: int(n) for job, n in re.findall(r"(\w+) x(\d+)", facts)})
    job, task = re.findall(r"this task (\w+):(\d+)", facts)[0]
    read = Counter(host.split("/")[1].removeprefix("job:") for host in hosts)
    return (jobs, f"/job:{job}/replica:0/task:{task}"), (read, topology["local_host"])


def problem_of(podsim: str, path: Path, facts: str) -> str | None:
    result = describe(podsim, path)
    if "(GPU) 0" in facts:
        return None if "no class" in result.stderr else "it should say that classes are missing"
    if result.returncode != 0:
        return result.stderr
    stated, read = compare(path.parent.name, facts, json.loads(result.stdout))
    if stated != read:
        return f"expected {stated}, but read {read}"
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder) / "copy.json"
        copy.write_text(result.stdout)
        return None if describe(podsim, copy).stdout == result.stdout else "it reads back changed"


def problem_of_log(podsim: str, path: Path, facts: str) -> str | None:
    """The log must agree with nodes that are where its facts say, and with no others."""
    listed = re.findall(r"(\w+:\d+): ([\w ]+)[;.]", facts)
    nodes = [(name, device.upper()) for device, names in listed for name in names.split()]
    for moved, status in ((None, 0), (nodes[0][0], 1)):
        graph = [
            {"name": name, "op": "NoOp", "device": "GPU:7" if name == moved else device}
            for name, device in nodes
        ]
        scenario = json.dumps({"topology": "gpu-8", "graph": graph, "steps": [{"do": "place"}]})
        command = [podsim, "validate", "--log", str(path), "/dev/stdin"]
        run = subprocess.run(command, input=scenario, capture_output=True, text=True)
        if run.returncode != status or "only in the" in run.stdout:
            return run.stdout + run.stderr
    return None


def main() -> int:
    podsim, folder = sys.argv[1], Path(sys.argv[2])
    stated = dict(re.findall(r"^- `(.+?)`: (.*)", (folder / "README.md").read_text(), re.MULTILINE))
    paths = [path for kind in KINDS for path in sorted((folder / kind).iterdir())]
    problems = [(path, problem_of(podsim, path, stated[path.name])) for path in paths]
    for path in sorted((folder / "placement_logs").iterdir()):
        paths.append(path)
        problems.append((path, problem_of_log(podsim, path, stated[path.name])))
    failures = [f"{path}: {problem}" for path, problem in problems if problem is not None]
    print(*failures, f"{len(paths) - len(failures)} of {len(paths)} files read as stated", sep="\n")

    calibrate = [podsim, "calibrate", "--quiet", "--max-large-error", "7"]
    logs = [str(path) for path in sorted((folder / "nccl_tests_output").iterdir())]
    series = [folder / "measured_collectives.jsonl", folder / "measured" / "collectives.jsonl"]
    presets = ["--no-fit", "--max-error", "15", *map(str, series)]
    statuses = [subprocess.call(calibrate + more) for more in (logs, presets)]
    return 1 if failures or any(statuses) else 0


if __name__ == "__main__":
    sys.exit(main())

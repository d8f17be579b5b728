"""Times PyTorch jobs under `podsim torchrun`, beside real gloo and PyTorch's memory tracker."""

import contextlib
import json
import os
import re
import socket
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from measure import ROOT, Report

JOBS = str(Path(__file__).with_name("pytorch_jobs.py"))
SAMPLING_SECONDS = 0.2


@dataclass
class TreeCost:
    cpu_seconds: float
    wall_seconds: float
    # Of all its processes at once. A page that they share counts once.
    peak_megabytes: float
    output: str


def megabytes_of_tree(pid: int) -> float:
    with contextlib.suppress(OSError):
        sizes = re.findall(
            r"^Pss: +(\d+) kB", Path(f"/proc/{pid}/smaps_rollup").read_text(), re.MULTILINE
        )
        children = [
            int(child)
            for file in Path(f"/proc/{pid}/task").glob("*/children")
            for child in file.read_text().split()
        ]
        return sum(map(int, sizes)) * 1024 / 1e6 + sum(map(megabytes_of_tree, children))
    return 0


def run_tree(command: list[str]) -> TreeCost:
    environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1"}
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
        start = time.perf_counter()
        process = subprocess.Popen(command, stdout=output, stderr=errors, env=environment)
        peak = 0.0
        while (ended := os.wait4(process.pid, os.WNOHANG))[0] == 0:
            peak = max(peak, megabytes_of_tree(process.pid))
            time.sleep(SAMPLING_SECONDS)
        wall = time.perf_counter() - start
        _, process.returncode, usage = ended
        output.seek(0)
        errors.seek(0)
        if process.returncode != 0:
            raise SystemExit(f"{command} failed:\n{errors.read()}")
        return TreeCost(usage.ru_utime + usage.ru_stime, wall, peak, output.read())


def free_port() -> str:
    with socket.create_server(("127.0.0.1", 0)) as server:
        return str(server.getsockname()[1])


def compare(python: str) -> int:
    report = Report()
    podsim = [python, "-m", "podsim"]
    torchrun = [*podsim, "torchrun", "--topology", "dgx-h100", "--nnodes"]

    def ratio(what: str, ours: float, theirs: float, unit: str, least: float, most: float) -> None:
        figures = f"{ours:.4g} {unit} against {theirs:.4g} {unit}: {ours / theirs:.3f}x"
        report.row(what, figures, f"{least:g}x to {most:g}x", least <= ours / theirs <= most)

    ours = run_tree([*torchrun, "2", JOBS, "small"])
    loopback = [
        "--master-addr",
        "127.0.0.1",
        "--local-addr",
        "127.0.0.1",
        "--master-port",
        free_port(),
    ]
    real = run_tree(
        [python, "-m", "torch.distributed.run", *loopback, "--nproc-per-node", "16", JOBS, "small"]
    )
    ratio("50 DDP steps on 16 ranks: CPU time", ours.cpu_seconds, real.cpu_seconds, "s", 0, 1)
    ratio("  memory", ours.peak_megabytes, real.peak_megabytes, "MB", 0, 1)

    large = run_tree([*torchrun, "128", "--shape-only", JOBS, "large"])
    report.at_most("two FSDP2 steps of 8B on 1,024 GPUs", large.wall_seconds, "s", 20)
    report.at_most("  memory", large.peak_megabytes, "MB", 2000)
    step_seconds, peak = map(float, large.output.split())
    tracked = float(run_tree([python, JOBS, "tracked"]).output)
    ratio("  a GPU's peak, beside FSDPMemTracker", peak / 2**30, tracked / 2**30, "GiB", 0.95, 1.05)
    job = ["llama3-8b", "--stack", "fsdp", "--seq", "4096", "--global-batch", "1024"]
    train = run_tree([*podsim, "train", *job, "--topology", "dgx-h100", "--hosts", "128", "--json"])
    ratio(
        "  a step, beside `train`",
        step_seconds,
        json.loads(train.output)["time_ns"] / 1e9,
        "s",
        0.85,
        1.15,
    )
    return report.missed


def main() -> int:
    with tempfile.TemporaryDirectory() as folder:
        python = subprocess.check_output(
            [ROOT / "tools/python/install", "pytorch", folder], text=True
        )
        return 1 if compare(python.strip()) else 0


if __name__ == "__main__":
    sys.exit(main())

"""Times whole processes, and prints figures beside their targets."""

import json
import os
import subprocess
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
PODSIM = ROOT / "build/podsim"
REPEATS = 3


@dataclass
class Cost:
    cpu_seconds: float
    wall_seconds: float
    peak_megabytes: float
    # A file, because a child's peak memory starts from this process's.
    output: Path
    errors: str


def build() -> None:
    targets = ("podsim_program", "podsim_benchmarks", "podsim_simgrid")
    for command in (
        ["tools/setup", "benchmark"],
        ["cmake", "--preset", "release", "-DPODSIM_BUILD_BENCHMARKS=ON"],
        ["cmake", "--build", "build", "--target", *targets],
    ):
        subprocess.run(command, cwd=ROOT, check=True, stdout=subprocess.DEVNULL)


def script_in(backend: str, script: str) -> list[str | Path]:
    """The command that runs a script of this folder with JAX or TensorFlow, which it sets up."""
    subprocess.run([ROOT / "tools/backends/setup", backend], check=True)
    return [ROOT / "tools/backends/start", backend, "--python", Path(__file__).with_name(script)]


def run_once(command: Sequence[str | Path], output: Path, stdin: Path | None) -> Cost:
    with (
        open(stdin or os.devnull, "rb") as source,
        output.open("wb") as sink,
        tempfile.TemporaryFile("w+") as errors,
    ):
        start = time.perf_counter()
        process = subprocess.Popen(command, stdin=source, stdout=sink, stderr=errors)
        _, status, usage = os.wait4(process.pid, 0)
        wall = time.perf_counter() - start
        process.returncode = os.waitstatus_to_exitcode(status)
        errors.seek(0)
        if process.returncode != 0:
            raise SystemExit(f"{command[0]} failed:\n{errors.read()}")
        cpu = usage.ru_utime + usage.ru_stime
        return Cost(cpu, wall, usage.ru_maxrss * 1024 / 1e6, output, errors.read())


def best_of(
    command: Sequence[str | Path], output: Path, stdin: Path | None = None, repeats: int = REPEATS
) -> Cost:
    costs = [run_once(command, output, stdin) for _ in range(repeats)]
    return min(costs, key=lambda cost: cost.cpu_seconds)


def library_runs(pattern: str, *scenarios: Path) -> list[dict[str, float]]:
    """Google Benchmark's figures for each run of the benchmark whose name has the pattern."""
    flags = ["--benchmark_format=json", f"--benchmark_repetitions={REPEATS}"]
    report = subprocess.check_output(
        [ROOT / "build/podsim_benchmarks", *flags, f"--benchmark_filter={pattern}", *scenarios]
    )
    runs = [run for run in json.loads(report)["benchmarks"] if run["run_type"] == "iteration"]
    if any(run.get("error_occurred") for run in runs):
        raise SystemExit(runs[0]["error_message"])
    return runs


def step_seconds(scenario: Path) -> float:
    """The CPU time of the first step alone, best of three."""
    return min(run["cpu_time"] for run in library_runs("json", scenario)) / 1e9


class Report:
    def __init__(self) -> None:
        self.missed = 0

    def row(self, what: str, figures: str, target: str, is_met: bool) -> None:
        self.missed += not is_met
        print(f"{what:<44} {figures:<44} {target:<16} {'met' if is_met else 'MISSED'}", flush=True)

    def speedup(self, what: str, ours: float, theirs: float, least: float) -> None:
        figures = f"{ours:.4f} s against {theirs:.2f} s: {theirs / ours:.4g}x"
        self.row(what, figures, f"at least {least:g}x", theirs / ours >= least)

    def at_most(self, what: str, value: float, unit: str, most: float) -> None:
        self.row(what, f"{value:.3g} {unit}", f"at most {most:.3g}", value <= most)

"""Times JAX jobs on a fake pod, beside plain CPU JAX."""

import subprocess
import sys
import tempfile
from pathlib import Path

from measure import ROOT, Report, run_once

JOBS = Path(__file__).with_name("fake_pod_jobs.py")
ROUNDS = 3


def compare(python: str, output: Path) -> int:
    report = Report()
    on_cpus = ["env", "JAX_PLATFORMS=cpu", "JAX_NUM_CPU_DEVICES=8", python, str(JOBS)]
    on_pod = [python, "-m", "podsim", "exec", "--topology"]

    def seconds(command: list[str]) -> float:
        return float(run_once(command, output, None).output.read_text())

    for job, what, most in (
        ("step", "a step of 10M parameters on 8 devices", 1.3),
        ("tiny", "a tiny call", 3),
    ):
        commands = [*on_pod, "tpu-v5p-16", "--", python, str(JOBS), job], [*on_cpus, job]
        rounds = [[seconds(command) for command in commands] for _ in range(ROUNDS)]
        ours, theirs = (min(times) for times in zip(*rounds, strict=True))
        figures = f"{ours * 1e3:.4g} ms against {theirs * 1e3:.4g} ms: {ours / theirs:.2f}x"
        report.row(what, figures, f"at most {most:g}x", ours / theirs <= most)

    large = run_once(
        [*on_pod, "tpu-v5p-8192", "--shape-only", "--", python, str(JOBS), "large"], output, None
    )
    report.at_most("five steps of 70B on 4,096 devices", large.wall_seconds, "s", 30)
    report.at_most("  its peak memory", large.peak_megabytes, "MB", 1000)
    return report.missed


def main() -> int:
    with tempfile.TemporaryDirectory() as folder:
        python = subprocess.check_output(
            [ROOT / "tools/python/install", "jax", folder], text=True
        ).strip()
        return 1 if compare(python, Path(folder) / "output") else 0


if __name__ == "__main__":
    sys.exit(main())

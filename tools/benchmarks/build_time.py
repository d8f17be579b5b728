"""Times a cold build of the program, at the last commit and at an earlier one."""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from measure import ROOT, Cost, Report, run_once


def cold_build(commit: str, folder: Path) -> Cost:
    folder.mkdir()
    sources = subprocess.check_output(["git", "archive", commit], cwd=ROOT)
    subprocess.run(["tar", "-x", "-C", folder], input=sources, check=True)
    subprocess.run(["cmake", "--preset", "release"], cwd=folder, check=True, capture_output=True)
    jobs = f"--parallel={os.cpu_count()}"
    command: list[str | Path] = ["cmake", "--build", folder / "build", "-t", "podsim_program", jobs]
    return run_once(command, folder / "log", None)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("commit", help="the earlier commit")
    parser.add_argument("--share", type=float, default=1, help="of its time, as the target")
    arguments = parser.parse_args()
    os.environ["CCACHE_DISABLE"] = "1"
    with tempfile.TemporaryDirectory() as folder:
        then = cold_build(arguments.commit, Path(folder) / "then")
        now = cold_build("HEAD", Path(folder) / "now")
    print(f"{arguments.commit}: {then.wall_seconds:.0f} s, {then.cpu_seconds:.0f} s of CPU time")
    print(f"HEAD: {now.wall_seconds:.0f} s, {now.cpu_seconds:.0f} s of CPU time")
    report = Report()
    report.at_most("a cold build", now.wall_seconds / then.wall_seconds, "x", arguments.share)
    return 1 if report.missed else 0


if __name__ == "__main__":
    sys.exit(main())

import json
import os
import re
import shlex
import subprocess
import sys
import textwrap
from dataclasses import dataclass
from pathlib import Path

import pytest

pytest_plugins = ["pytester"]
ROOT = Path(__file__).parents[2]


@dataclass
class Run:
    status: int
    out: str
    err: str
    report: dict | None


@pytest.fixture
def podsim_command(tmp_path):
    """Runs `python -m podsim` in a folder of the test's own."""

    def run(*arguments, env=None):
        command = [sys.executable, "-m", "podsim", *map(str, arguments)]
        environment = os.environ | (env or {})
        done = subprocess.run(
            command, cwd=tmp_path, env=environment, capture_output=True, text=True, timeout=600
        )
        report = tmp_path / "report.json"
        is_written = report.exists() and report.read_text().startswith("{")
        return Run(
            done.returncode,
            done.stdout,
            done.stderr,
            json.loads(report.read_text()) if is_written else None,
        )

    return run


@pytest.fixture
def run_script(tmp_path, podsim_command):
    """Runs the text as train.py under `podsim exec`."""

    def run(text, *flags, topology="tpu-v5p-16", env=None):
        (tmp_path / "train.py").write_text(textwrap.dedent(text).lstrip("\n"))
        flags = ("--topology", topology, "--report", "report.json", *flags)
        return podsim_command("exec", *flags, "--", sys.executable, "train.py", env=env)

    return run


@pytest.fixture
def check_sessions(tmp_path, podsim_command):
    """Runs the commands of a page's shell sessions, and compares what they print."""

    def check(page):
        (tmp_path / "scenarios").symlink_to(ROOT / "scenarios")
        text = (ROOT / "docs" / page).read_text()
        sessions = re.findall(r"```shell-session\n(.*?)```", text, re.DOTALL)
        assert sessions
        for session in sessions:
            command, _, printed = session.partition("\n")
            words = shlex.split(command.removeprefix("$ podsim "))
            run = podsim_command(*(sys.executable if word == "python" else word for word in words))
            assert (run.out + run.err).replace(f"{tmp_path}/", "").lstrip() == printed

    return check

import inspect
import textwrap

import podsim
import pytest


@pytest.fixture
def refusal_of(run_ranks):
    """Runs a function on ranks, and gives the refusal that must come."""

    def run(function, *arguments, **keywords):
        with pytest.raises(podsim.Refusal) as caught:
            run_ranks(function, *arguments, **keywords)
        return caught.value

    return run


@pytest.fixture
def place_of():
    """Gives the place, as podsim names it, of the line of a function that has some text."""

    def find(function, text):
        lines, first = inspect.getsourcelines(function)
        (offset,) = (index for index, line in enumerate(lines) if text in line)
        return f"{inspect.getfile(function).rpartition('/')[2]}:{first + offset}"

    return find


@pytest.fixture
def torchrun(tmp_path, podsim_command):
    """Runs the text as train.py under `podsim torchrun`."""

    def run(text, *flags, ranks=2, arguments=()):
        (tmp_path / "train.py").write_text(textwrap.dedent(text).lstrip("\n"))
        counts = ("--nproc-per-node", ranks) if ranks else ()
        common = ("--topology", "dgx-h100", "--report", "report.json", *counts)
        return podsim_command("torchrun", *common, *flags, "train.py", *arguments)

    return run

"""PODSIM_HANG_SEEDS sets over how many seeds each correction is swept."""

import inspect
import os

import podsim
import pytest
from real_gloo import run_on_gloo
from scripts import hangs

SEEDS = int(os.environ.get("PODSIM_HANG_SEEDS", "5"))
each_hang = pytest.mark.parametrize("case", hangs.HANGS, ids=lambda case: case.__name__)


@each_hang
def test_it_is_explained_with_its_lines(refusal_of, case):
    refusal = refusal_of(lambda rank: case(rank, is_fixed=False), 2)
    print(refusal.message)
    assert (refusal.reason, refusal.devices) == hangs.HANGS[case]
    lines, first = inspect.getsourcelines(case)
    named = [first + offset for offset, line in enumerate(lines) if line.endswith("# named\n")]
    assert named
    for number in named:
        assert f"hangs.py:{number}" in refusal.message


@each_hang
def test_its_correction_passes(case):
    for seed in range(SEEDS):
        assert podsim.run_ranks(lambda rank: case(rank, is_fixed=True), 2, seed=seed).time_ns > 0


def test_gloo_passes_some_and_so_does_podsims_gloo(podsim_command, tmp_path):
    names = [case.__name__ for case in hangs.GLOO_PASSES]
    real = run_on_gloo(hangs.__file__, names, 2, tmp_path)
    flags = ("--topology", "dgx-h100", "--nproc-per-node", 2)
    simulated = podsim_command("torchrun", *flags, hangs.__file__, *names)
    assert sorted(real.split()) == sorted(simulated.out.split()) == sorted(2 * names)

"""Real gloo is the oracle for values."""

from pathlib import Path

import numpy as np
import podsim
import pytest
import torch
from real_gloo import run_on_gloo
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.tensor import Shard, distribute_tensor

SCRIPTS = Path(__file__).parent / "scripts"
FOUR_RANKS = ("torchrun", "--topology", "dgx-h100", "--nproc-per-node", 4)


def figures_in(output):
    rows = [line.split() for line in output.splitlines()]
    return {(way, rank): [float(figure) for figure in figures] for way, rank, *figures in rows}


@pytest.fixture(scope="module")
def real_training(tmp_path_factory):
    return figures_in(run_on_gloo(SCRIPTS / "train.py", [], 4, tmp_path_factory.mktemp("gloo")))


@pytest.fixture(scope="module")
def real_collectives(tmp_path_factory):
    folder = tmp_path_factory.mktemp("gloo")
    return sorted(run_on_gloo(SCRIPTS / "collectives.py", ["gloo"], 4, folder).splitlines())


@pytest.mark.parametrize(("seed", "env"), [(0, {}), (7, {"EAGER": "1"})])
def test_training_matches_to_six_digits(podsim_command, real_training, seed, env):
    run = podsim_command(*FOUR_RANKS, "--seed", seed, SCRIPTS / "train.py", env=env)
    assert run.status == 0, run.err
    simulated = figures_in(run.out)
    assert {way for way, _ in simulated} >= {"ddp", "fsdp", "tp", "fsdp_tp", "1f1b"}
    assert simulated == {key: pytest.approx(row, rel=1e-6) for key, row in real_training.items()}


def test_every_call_of_a_gloo_group_matches(podsim_command, real_collectives):
    run = podsim_command(*FOUR_RANKS, SCRIPTS / "collectives.py", "gloo")
    assert sorted(run.out.splitlines()) == real_collectives, run.err


def test_every_call_of_an_nccl_group_matches(podsim_command, real_collectives):
    run = podsim_command(*FOUR_RANKS, SCRIPTS / "collectives.py", "nccl")
    only_gloo = ("bitwise", "from any rank")
    expected = [line for line in real_collectives if not line.startswith(only_gloo)]
    assert sorted(run.out.splitlines()) == expected, run.err


def test_dumps_of_a_real_stall_are_explained(podsim_command, tmp_path):
    run_on_gloo(SCRIPTS / "stall.py", [], 4, tmp_path)
    lines = (SCRIPTS / "stall.py").read_text().splitlines()
    (stalling,) = (number for number, line in enumerate(lines, 1) if line.endswith("# stalls"))
    for suffix in (".json", ""):
        dumps = [f"trace_{rank}{suffix}" for rank in range(4)]
        run = podsim_command(
            "diagnose", *dumps, "--report", "report.json", "--save-scenario", "hang.json"
        )
        assert (run.status, run.report["error"]["reason"]) == (1, "deadlock")
        assert 2 in run.report["error"]["devices"]
        assert podsim_command("run", "hang.json").status == 0
    assert f"on group 1 [1, 2, 3] at stall.py:{stalling} waits for rank 2" in run.out


def test_a_dtensor_serves_as_a_sharding(run_ranks):
    def job(rank):
        mesh = init_device_mesh("cuda", (2, 2))
        tensor = distribute_tensor(torch.arange(5), mesh, [Shard(0), Shard(0)])
        return tensor.to_local().tolist(), podsim.split(np.arange(5), tensor, 4)[rank].tolist()

    assert run_ranks(job, 4).values == [(piece, piece) for piece in ([0, 1], [2], [3], [4])]

"""Faults reach a script as the errors that PyTorch raises."""

import os
import signal
import time
from datetime import timedelta

import pytest
import torch
import torch.distributed as dist
from podsim import Fault


def train(steps, first=0, after_step=lambda step, model: None):
    torch.manual_seed(0)
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(2, 1).cuda())
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    for step in range(first, steps):
        loss = model(torch.ones(1, 2, device="cuda")).sum()
        loss.backward()
        optimizer.step()
        loss.item()
        after_step(step, model)


def test_a_dead_gpu_fails_its_rank(refusal_of):
    refusal = refusal_of(lambda rank: train(5), 4, faults=[{"kill": 2, "at_step": 3}])
    assert (refusal.reason, refusal.devices) == ("device_lost", [2])
    assert (
        "AcceleratorError: CUDA error: unspecified launch failure (device 2 died at"
        in refusal.message
    )


def test_the_watchdog_ends_a_rank_whose_peer_is_cut_off(refusal_of, capfd):
    def job(rank):
        dist.barrier()
        time.sleep(2)
        try:
            dist.barrier()
        finally:
            print("caught")

    refusal = refusal_of(job, 1, nodes=2, faults=[Fault.partition(["/task:1"]).at("1s")])
    assert refusal.reason == "timeout"
    assert "barrier on the default group" in refusal.message
    assert "timed out after 600 s" in refusal.message
    assert "caught" not in capfd.readouterr().out


@pytest.mark.parametrize(
    ("backend", "error"), [("nccl", dist.DistBackendError), ("gloo", RuntimeError)]
)
def test_a_timeout_takes_virtual_time(run_ranks, monkeypatch, backend, error):
    def job(rank):
        torch.cuda.set_device(rank)
        dist.init_process_group(backend, timeout=timedelta(seconds=90))
        tensor = torch.ones(1, device="cuda")
        dist.all_reduce(tensor)
        if rank == 1:
            return time.sleep(100)
        with pytest.raises(error, match="waits for rank 1"):
            dist.all_reduce(tensor)
        return time.monotonic()

    monkeypatch.setenv("TORCH_NCCL_BLOCKING_WAIT", "1")
    assert run_ranks(job, 2, backend=None).values[0] == pytest.approx(90, abs=0.01)


def test_a_restarted_job_resumes_from_its_checkpoint(run_ranks, tmp_path):
    def job(rank):
        saved = tmp_path / "step"
        first = int(saved.read_text()) + 1 if saved.exists() else 0
        signal.signal(signal.SIGTERM, lambda *_: (tmp_path / f"terminated {rank}").touch())
        train(6, first, lambda step, model: rank == 0 and saved.write_text(str(step)))
        return os.environ["TORCHELASTIC_RESTART_COUNT"], first

    fault = {"kill": 1, "at_step": 3, "at": "1us", "for": "500ms"}
    result = run_ranks(job, 2, faults=[fault], max_restarts=2)
    assert result.values == [("1", 3)] * 2
    assert result.report["restarts"] == 1
    assert [path.name for path in tmp_path.glob("terminated*")] == ["terminated 0"]


def test_restarts_run_out(refusal_of, capfd):
    def job(rank):
        print("attempt", os.environ["TORCHELASTIC_RESTART_COUNT"])
        raise ValueError("again")

    assert "ValueError: again" in refusal_of(job, 1, max_restarts=2).message
    assert capfd.readouterr().out.split()[1::2] == ["0", "1", "2"]


def test_a_dead_host_ends_its_ranks(refusal_of):
    faults = [Fault.kill_host("/task:1").at("1s")]
    refusal = refusal_of(lambda rank: time.sleep(2), 1, nodes=2, faults=faults)
    assert refusal.message == "rank 1: its host died at 1 s"


def test_a_slow_gpu_slows_the_job(run_ranks):
    def job(rank):
        for _ in range(10):
            matrix = torch.ones(512, 512, device="cuda")
            dist.all_reduce(matrix @ matrix)

    usual, slowed = (run_ranks(job, 2, faults=faults) for faults in ([], [Fault.slow(1, 50)]))
    assert slowed.time_ns > 5 * usual.time_ns


def test_a_fault_that_never_fires_fails_the_job(refusal_of):
    assert (
        refusal_of(lambda rank: None, 1, faults=[Fault.kill(0).at("1s")]).reason
        == "fault_never_fired"
    )


def test_a_rank_that_crashes_is_named(refusal_of):
    refusal = refusal_of(lambda rank: rank == 1 and os.kill(os.getpid(), signal.SIGKILL), 2)
    assert refusal.message == "rank 1: was ended by Killed"


def test_ranks_do_not_write_out_the_callers_open_files(run_ranks, tmp_path):
    with open(tmp_path / "log", "w") as log:
        log.write("once")
        run_ranks(lambda rank: None, 2)
    assert (tmp_path / "log").read_text() == "once"

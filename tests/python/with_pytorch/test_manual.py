import podsim
import pytest
import torch
import torch.distributed as dist


def test_the_commands(check_sessions):
    check_sessions("pytorch.md")


@pytest.mark.podsim(topology="dgx-a100", seeds=3)
def test_ranks_agree_on_the_sum(run_ranks):
    def job(rank):
        total = torch.tensor(rank, device="cuda")
        dist.all_reduce(total)
        return total.item()

    result = run_ranks(job, 4)
    assert result.values == [6, 6, 6, 6]
    assert result.time_ns < 1e6


def test_a_rank_that_skips_a_barrier_is_blamed(run_ranks):
    with pytest.raises(podsim.Refusal) as hang:
        run_ranks(lambda rank: rank == 2 or dist.barrier(), 4)
    assert (hang.value.reason, hang.value.devices) == ("deadlock", [2])

import pytest
import torch
import torch.distributed as dist
import torch.nn.functional as F
from torch import nn
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.distributed.pipelining import PipelineStage, Schedule1F1B


def new_model(width=256):
    return nn.Sequential(nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width))


def train(model, width=256):
    optimizer = torch.optim.AdamW(model.parameters())
    for _ in range(2):
        with torch.autocast("cuda", torch.bfloat16):
            loss = model(torch.randn(64, width, device="cuda")).sum()
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
    return loss.item()


@pytest.mark.parametrize("wrap", [nn.parallel.DistributedDataParallel, fully_shard])
def test_time_and_memory_are_those_of_a_full_run(run_ranks, wrap):
    full, shapes = (
        run_ranks(lambda rank: train(wrap(new_model().cuda())), 4, shape_only=flag)
        for flag in (False, True)
    )
    assert shapes.max_memory == full.max_memory
    assert shapes.time_ns == pytest.approx(full.time_ns, rel=1e-3)


def test_a_placeholder_is_told_and_a_true_value_is_not(run_ranks, place_of):
    def job(rank):
        dist.all_reduce(count := torch.ones((), device="cuda"))
        true = count.item()
        return true, torch.ones(1 << 30, device="cuda").sum().item()

    result = run_ranks(job, 2, shape_only=True)
    assert result.values == [(2, 0)] * 2
    assert result.report["notes"] == [
        f".item() at {place_of(job, 'return')} got a placeholder, and not the true value"
    ]


def test_only_the_first_and_last_of_many_ranks_are_traced(run_ranks):
    result = run_ranks(
        lambda rank: train(nn.parallel.DistributedDataParallel(new_model().cuda())),
        nodes=8,
        shape_only=True,
    )
    assert result.report["traced_ranks"] == [0, 63]
    assert {call["group_size"] for call in result.report["collectives"]} == {64}


def test_a_sum_over_ranks_that_are_not_traced_is_a_placeholder(run_ranks):
    def job(rank):
        dist.all_reduce(total := torch.tensor(rank, device="cuda"))
        dist.broadcast_object_list(message := [f"from {rank}"], src=5)
        total.item()
        return message

    result = run_ranks(job, nodes=4, shape_only=True)
    assert result.report["traced_ranks"] == [0, 5, 31]
    assert result.values[31] == ["from 5"]
    assert len(result.report["notes"]) == 1


def test_every_stage_of_a_pipeline_is_traced(run_ranks):
    def job(rank):
        mesh = init_device_mesh("cuda", (4, 8), mesh_dim_names=("pp", "dp"))
        index = mesh["pp"].get_local_rank()
        model = fully_shard(new_model().cuda(), mesh=mesh["dp"])
        stage = PipelineStage(
            model, index, 4, torch.device("cuda", rank % 8), group=mesh["pp"].get_group()
        )
        x = torch.randn(64, 256, device="cuda")
        Schedule1F1B(stage, 4, loss_fn=F.mse_loss).step(*[x] * (index == 0), target=x)

    result = run_ranks(job, nodes=4, shape_only=True)
    assert result.report["traced_ranks"] == [0, 7, 8, 15, 16, 23, 24, 31]


def test_a_model_that_does_not_fit_runs_out_of_memory(refusal_of):
    def job(rank):
        with torch.device("cuda"):
            train(new_model(32768), 32768)

    assert refusal_of(job, 1, shape_only=True).reason == "out_of_memory"


def test_what_needs_values_is_refused(refusal_of, tmp_path):
    def large():
        return torch.ones(1 << 20, device="cuda")

    assert (
        "depends on values"
        in refusal_of(lambda rank: large().nonzero(), 1, shape_only=True).message
    )
    saving = refusal_of(lambda rank: torch.save(large(), tmp_path / "file"), 1, shape_only=True)
    assert "no values to save" in saving.message

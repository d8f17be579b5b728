"""What waits for what, and that a job hangs only if a real one would."""

import time
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
import torch
import torch.distributed as dist
from torch import nn

LARGE = 2 << 20


def ones(count=4):
    return torch.ones(count, device="cuda")


def warm_up():
    dist.all_reduce(ones())
    return dist.distributed_c10d._get_default_store()


@pytest.mark.podsim(seeds=4)
def test_a_host_runs_on_while_its_kernels_wait(run_ranks):
    def job(rank):
        store = warm_up()
        if rank == 1:
            store.get("launched")
        tensor = ones() * (rank + 1)
        dist.all_reduce(tensor)
        scaled = (tensor * 10).cumsum(0)
        tensor.zero_()
        dist.all_reduce(scaled)
        store.set("launched", "yes")
        return scaled.tolist(), tensor.tolist()

    assert run_ranks(job, 2).values == [([60, 120, 180, 240], [0] * 4)] * 2


@pytest.mark.parametrize("parallel", ["ddp", "fsdp"])
def test_a_straggler_changes_no_value_and_no_peak(run_ranks, parallel):
    def job(rank, delay):
        torch.manual_seed(0)
        layers = [nn.Linear(8, 64), nn.BatchNorm1d(64), nn.Dropout(0.3), nn.Linear(64, 2)]
        model = nn.Sequential(*layers).cuda()
        if parallel == "ddp":
            model = nn.parallel.DistributedDataParallel(model)
        else:
            for module in (model[0], model):
                torch.distributed.fsdp.fully_shard(module)
        optimizer = torch.optim.Adam(model.parameters())
        for _ in range(4):
            time.sleep(delay * rank)
            model(torch.randn(4, 8, device="cuda") + rank).square().mean().backward()
            optimizer.step()
            optimizer.zero_grad()
        return model.state_dict(), torch.cuda.max_memory_allocated()

    prompt, late = (run_ranks(lambda rank, delay=delay: job(rank, delay), 2) for delay in (0, 1))
    torch.testing.assert_close(late.values, prompt.values, rtol=0, atol=0)
    assert late.time_ns > 4e9


@pytest.mark.parametrize(
    "block",
    [
        lambda tensor: tensor[0].item(),
        lambda tensor: tensor.tolist(),
        lambda tensor: tensor.cpu(),
        lambda tensor: torch.cuda.synchronize(),
        lambda tensor: torch.cuda.current_stream().synchronize(),
        lambda tensor: tensor.nonzero(),
        lambda tensor: tensor[tensor > 0],
        lambda tensor: str(tensor),
        lambda tensor: torch.zeros(4).copy_(tensor),
        lambda tensor: torch.zeros(4).cuda(),
        lambda tensor: torch.tensor([tensor[0], tensor[1]]),
        lambda tensor: dist.barrier(),
    ],
)
def test_these_calls_hold_the_host(refusal_of, block):
    def job(rank):
        store = warm_up()
        if rank == 1:
            store.get("launched")
        dist.all_reduce(tensor := ones())
        block(tensor)
        store.set("launched", "yes")

    refusal = refusal_of(job, 2)
    assert (refusal.reason, refusal.devices) == ("deadlock", [1])
    assert "rank 1: waits for the store's key 'launched'" in refusal.message


def test_the_first_call_holds_the_host_unless_the_group_has_a_device(run_ranks, refusal_of):
    def job(rank, **options):
        torch.cuda.set_device(rank)
        dist.init_process_group("nccl", **options)
        store = dist.distributed_c10d._get_default_store()
        if rank == 1:
            store.get("launched")
        dist.all_reduce(tensor := ones(), async_op=False)
        store.set("launched", "yes")
        return tensor.tolist()

    assert "the first call, which holds the host" in refusal_of(job, 2, backend=None).message
    eager = run_ranks(lambda rank: job(rank, device_id=rank), 2, backend=None)
    assert eager.values == [[2] * 4] * 2


def test_only_a_small_send_may_hang(refusal_of):
    def job(rank, count):
        dist.send(ones(count), 1 - rank)
        dist.recv(ones(count), 1 - rank)

    assert refusal_of(lambda rank: job(rank, 4), 2).message.startswith("may hang: ranks 0-1 wait")
    assert refusal_of(lambda rank: job(rank, LARGE), 2).message.startswith("deadlock: ranks 0-1")


def test_nccl_ignores_tags_and_gloo_does_not(run_ranks):
    def job(rank):
        where = "cuda" if dist.get_backend() == "nccl" else "cpu"
        tensors = [torch.full((1,), float(tag), device=where) for tag in (1, 2)]
        if rank == 0:
            works = [dist.isend(tensors[0], 1, tag=1), dist.isend(tensors[1], 1, tag=2)]
        else:
            works = [dist.irecv(tensors[0], 0, tag=2), dist.irecv(tensors[1], 0, tag=1)]
        for work in works:
            work.wait()
        return [tensor.item() for tensor in tensors]

    assert run_ranks(job, 2).values[1] == [1, 2]
    assert run_ranks(job, 2, backend="gloo").values[1] == [2, 1]


@pytest.mark.parametrize("backend", ["nccl", "gloo"])
@pytest.mark.parametrize("use", [lambda tensor: tensor * 2, lambda tensor: tensor.tolist()])
def test_a_forgotten_wait_is_a_race(refusal_of, place_of, backend, use):
    def job(rank):
        tensor = torch.ones(4, device="cuda" if backend == "nccl" else "cpu")
        dist.all_reduce(tensor, async_op=True)
        time.sleep(1)
        return use(tensor)

    refusal = refusal_of(job, 2, backend=backend)
    assert refusal.reason == "data_race"
    assert f"all_reduce(SUM) of float32[4] at {place_of(job, 'all_reduce')}" in refusal.message


def test_changing_a_tensor_that_is_being_sent_is_a_race(refusal_of):
    def job(rank):
        tensor = ones()
        work = (dist.isend if rank == 0 else dist.irecv)(tensor, 1 - rank)
        if rank == 0:
            tensor.sum()
            tensor.zero_()
        work.wait()

    assert "zero_" in refusal_of(job, 2).message


def test_a_result_on_another_stream_needs_a_wait(run_ranks, refusal_of):
    def job(rank, waits):
        tensor, side = ones(), torch.cuda.Stream()
        side.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(side):
            dist.all_reduce(tensor)
        if waits:
            torch.cuda.current_stream().wait_stream(side)
        return tensor.sum().item()

    assert refusal_of(lambda rank: job(rank, False), 2).reason == "data_race"
    assert run_ranks(lambda rank: job(rank, True), 2).values == [8, 8]


def test_a_call_on_another_stream_must_wait_for_its_input(refusal_of):
    def job(rank):
        tensor = ones() * 2
        with torch.cuda.stream(torch.cuda.Stream()):
            dist.all_reduce(tensor)

    assert "reads a tensor that mul may still be writing" in refusal_of(job, 2).message


def test_a_non_blocking_copy_to_the_cpu_needs_a_wait(run_ranks, refusal_of):
    def job(wait):
        on_host = ones().to("cpu", non_blocking=True)
        wait()
        return on_host.tolist()

    assert refusal_of(lambda rank: job(lambda: None), 1).reason == "data_race"
    assert run_ranks(lambda rank: job(torch.cuda.synchronize), 1).values == [[1] * 4]


def test_these_are_no_races(run_ranks):
    def job(rank):
        rows, first, second, third = torch.ones(4, 2, device="cuda"), ones(), ones(), ones()
        work = dist.all_reduce(rows[1], async_op=True)
        rows[::2] += 1
        work.wait()
        dist.all_reduce(first, async_op=True)
        dist.all_reduce(second, async_op=True).wait()
        later_call_was_waited_for = first.sum()
        dist.all_reduce(third, async_op=True)
        torch.cuda.synchronize()
        work = dist.all_reduce(third, async_op=True)
        while not work.is_completed():
            pass
        return rows[:, 0].tolist(), later_call_was_waited_for.item(), third.sum().item()

    assert run_ranks(job, 2).values[0] == ([2, 2, 2, 1], 8, 16)


def test_an_asynchronous_call_runs_beside_kernels(run_ranks):
    def job(rank, is_async):
        gradient, matrix = ones(16 << 20), ones(1 << 22).view(2048, 2048)
        work = dist.all_reduce(gradient, async_op=is_async)
        matrix @ matrix
        work and work.wait()

    beside, after = (
        run_ranks(lambda rank, flag=flag: job(rank, flag), 2) for flag in (True, False)
    )
    assert beside.time_ns < after.time_ns - 100e3


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda odd: dist.all_reduce(ones(4 + odd)), "float32[5]"),
        (lambda odd: dist.all_reduce(ones().half() if odd else ones()), "float16[4]"),
        (
            lambda odd: dist.all_reduce(ones(), dist.ReduceOp.MAX if odd else dist.ReduceOp.SUM),
            "MAX",
        ),
        (lambda odd: dist.broadcast(ones(), src=int(odd)), "from rank 1"),
        (lambda odd: dist.barrier() if odd else dist.all_reduce(ones()), "barrier"),
    ],
)
def test_a_mismatch_names_the_odd_rank(refusal_of, call, words):
    refusal = refusal_of(lambda rank: call(rank == 2), 4)
    assert (refusal.reason, refusal.devices) == ("collective_mismatch", [2])
    assert words in refusal.message.splitlines()[1]


def test_two_ranks_on_one_gpu_get_nccls_error(refusal_of):
    def job(rank):
        dist.init_process_group("nccl")
        dist.all_reduce(ones())

    assert "Duplicate GPU detected : rank 0 and rank 1" in refusal_of(job, 2, backend=None).message


def test_a_barrier_goes_by_the_gpu_in_use_and_not_the_current_one(run_ranks):
    def job(rank):
        dist.init_process_group("nccl")
        dist.barrier()
        dist.all_reduce(tensor := torch.ones(1, device=rank))
        dist.barrier()
        return tensor.item()

    assert run_ranks(job, 2, backend=None).values == [2, 2]


def test_nccl_takes_no_tensor_of_the_cpu(refusal_of):
    refusal = refusal_of(lambda rank: dist.all_reduce(torch.ones(4)), 2)
    assert "No backend type associated with device type cpu" in refusal.message


def test_groups_made_in_different_orders_are_a_mismatch(refusal_of):
    def job(rank):
        own_pair = dist.new_group([0, 1] if rank < 2 else [2, 3])
        dist.all_reduce(ones(), group=own_pair)

    refusal = refusal_of(job, 4)
    assert refusal.reason == "collective_mismatch"
    assert "new_group" in refusal.message


def test_polling_for_good_is_a_hang(refusal_of):
    def job(rank):
        store = dist.distributed_c10d._get_default_store()
        while not store.check(["never"]):
            time.sleep(1)

    assert refusal_of(job, 1).reason == "deadlock"


def test_a_store_that_the_script_makes(run_ranks):
    def job(rank):
        store = dist.TCPStore("example", 1234, world_size=2, is_master=rank == 0)
        prefixed = dist.PrefixStore("job", store)
        prefixed.set(f"from {rank}", f"hello {1 - rank}")
        count = store.add("count", 1)
        with pytest.raises(dist.DistStoreError):
            store.wait(["never"], timedelta(seconds=30))
        return prefixed.get(f"from {1 - rank}"), count

    result = run_ranks(job, 2, backend=None)
    assert [greeting for greeting, _ in result.values] == [b"hello 0", b"hello 1"]
    assert sorted(count for _, count in result.values) == [1, 2]
    assert result.time_ns == pytest.approx(30e9, rel=1e-3)


def test_a_call_from_another_thread_is_refused(refusal_of):
    def job(rank):
        with ThreadPoolExecutor() as pool:
            pool.submit(dist.barrier).result()

    assert "main thread" in refusal_of(job, 2).message

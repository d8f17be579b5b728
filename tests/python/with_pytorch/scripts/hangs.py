"""Hangs from public reports, each rebuilt on two ranks, with its correction.

A comment marks each line that podsim's explanation must name. As a script, this runs on gloo the
cases that its arguments name.
"""

import contextlib
import os
import sys

import torch
import torch.distributed as dist
from torch import nn
from torch.distributed.fsdp import fully_shard
from torch.nn.parallel import DistributedDataParallel


def ones(*shape):
    return torch.ones(shape, device="cuda" if dist.get_backend() == "nccl" else "cpu")


def wait_for(works):
    for work in works:
        work.wait()


def as_batch(*ops):
    wait_for(dist.batch_isend_irecv([dist.P2POp(*op) for op in ops]))


def first_isend_holds_the_host(rank, is_fixed):
    """pytorch/pytorch#108378: the receiver is ready only once the sender has gone on."""
    if is_fixed:
        (dist.send if rank == 0 else dist.recv)(ones(1), 1 - rank)
    ready = dist.new_group(backend="gloo")
    if rank == 0:
        work = dist.isend(ones(4), 1)  # named
        dist.barrier(ready)
        work.wait()
    else:
        dist.barrier(ready)  # named
        dist.recv(ones(4), 0)


def both_send_first(rank, is_fixed):
    """NVIDIA/nccl#479: an exchange whose send and receive are not grouped."""
    outgoing, incoming = ones(1 << 21), ones(1 << 21)
    if is_fixed:
        as_batch((dist.isend, outgoing, 1 - rank), (dist.irecv, incoming, 1 - rank))
    else:
        send = dist.isend(outgoing, 1 - rank)  # named
        wait_for([send, dist.irecv(incoming, 1 - rank)])


def receive_posted_early(rank, is_fixed):
    """pytorch/pytorch#109401: a stage posts the receive of a gradient before its next send."""
    if rank == 0:
        works = [dist.isend(ones(1), 1)]
        if not is_fixed:
            works.append(dist.irecv(ones(1), 1))  # named
        works.append(dist.isend(ones(1), 1))
        works += [dist.irecv(ones(1), 1)] if is_fixed else []
    else:
        works = [dist.irecv(ones(1), 0)]
        works.append(dist.irecv(ones(1), 0))  # named
        works.append(dist.isend(ones(1), 0))
    wait_for(works)


def batch_meets_plain_receive(rank, is_fixed):
    """pytorch/pytorch#160342: the two sides use different communicators."""
    dist.barrier()
    if rank == 0:
        wait_for(dist.batch_isend_irecv([dist.P2POp(dist.isend, ones(4), 1)]))  # named
    elif is_fixed:
        as_batch((dist.irecv, ones(4), 0))
    else:
        dist.recv(ones(4), 0)  # named


def reduce_and_send_cross(rank, is_fixed):
    """NVIDIA/nccl#1192: the ranks start a reduce and a message in opposite orders."""
    if rank == 0:
        works = [dist.reduce(ones(1), 1, async_op=True)]  # named
        works.append(dist.isend(ones(200), 1))
    elif is_fixed:
        works = [dist.reduce(ones(1), 1, async_op=True), dist.irecv(ones(200), 0)]
    else:
        works = [dist.irecv(ones(200), 0)]  # named
        works.append(dist.reduce(ones(1), 1, async_op=True))
    wait_for(works)


def validation_on_one_rank(rank, is_fixed):
    """pytorch/pytorch#54059: DDP's forward broadcasts the buffers of a batch norm."""
    model = DistributedDataParallel(nn.BatchNorm1d(2).cuda())
    model(ones(4, 2)).sum().backward()
    if rank == 0:
        with torch.no_grad():
            (model.module if is_fixed else model).eval()(ones(4, 2))  # named
    dist.barrier()  # named


def uneven_inputs(rank, is_fixed):
    """Lightning-AI/pytorch-lightning#20404: one rank has a batch more."""
    model = DistributedDataParallel(nn.Linear(2, 2).cuda())
    with model.join() if is_fixed else contextlib.nullcontext():
        for _ in range(2 + rank):
            loss = model(ones(1, 2)).sum()
            loss.backward()  # named
            loss.item()


def broadcast_into_another_shape(rank, is_fixed):
    """mlcommons/algorithmic-efficiency#146: the receiver's tensor is too small."""
    if rank == 0:
        dist.broadcast(ones(2, 8), 0)  # named
    else:
        dist.broadcast(ones(2, 8) if is_fixed else ones(8), 0)  # named


def one_rank_skips_a_batch(rank, is_fixed):
    """NVIDIA-NeMo/Automodel#2468: a rank finds nothing to learn from, and goes on alone."""
    model = DistributedDataParallel(nn.Linear(2, 2).cuda())
    for step in range(3):
        is_usable = ones(1) * (rank == 0 or step != 2)
        if is_fixed:
            dist.all_reduce(is_usable, dist.ReduceOp.MIN)
        if is_usable.item():
            model(ones(1, 2)).sum().backward()  # named
    dist.barrier()  # named


def only_one_rank_knows_the_loss(rank, is_fixed):
    """pytorch/pytorch#77562: after `reduce`, the ranks disagree on whether to save."""
    model = fully_shard(nn.Linear(2, 2).cuda())
    loss = ones(1)
    dist.all_reduce(loss) if is_fixed else dist.reduce(loss, 0)
    if loss.item() < 1.5:
        model.weight.full_tensor()  # named
    dist.barrier()  # named


def only_one_rank_saves_the_optimizer(rank, is_fixed):
    """EleutherAI/bergson#380: gathering a sharded moment is a collective."""
    model = fully_shard(nn.Linear(2, 2).cuda())
    optimizer = torch.optim.Adam(model.parameters())
    model(ones(1, 2)).sum().backward()
    optimizer.step()
    if rank == 0 or is_fixed:
        optimizer.state[model.weight]["exp_avg"].full_tensor().cpu()  # named


GLOO_PASSES = [
    first_isend_holds_the_host,
    both_send_first,
    receive_posted_early,
    batch_meets_plain_receive,
    reduce_and_send_cross,
]
# Each with the reason, and the ranks at fault.
HANGS = {
    **dict.fromkeys(GLOO_PASSES, ("deadlock", [0, 1])),
    validation_on_one_rank: ("collective_mismatch", [0, 1]),
    uneven_inputs: ("deadlock", [0]),
    broadcast_into_another_shape: ("collective_mismatch", [0, 1]),
    one_rank_skips_a_batch: ("collective_mismatch", [0, 1]),
    only_one_rank_knows_the_loss: ("collective_mismatch", [0, 1]),
    only_one_rank_saves_the_optimizer: ("deadlock", [1]),
}

if __name__ == "__main__":
    own_rank = int(os.environ["RANK"])
    dist.init_process_group("gloo", os.environ.get("INIT_METHOD"), rank=own_rank, world_size=2)
    for name in sys.argv[1:]:
        globals()[name](own_rank, is_fixed=False)
        os.write(1, f"{name}\n".encode())
    dist.barrier()
    dist.destroy_process_group()

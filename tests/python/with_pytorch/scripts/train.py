"""Trains a small model in one of several ways, and prints its losses and weights.

It runs on NCCL where there are GPUs, and on gloo otherwise.
"""

import os
import sys

import torch
import torch.distributed as dist
import torch.nn.functional as F
from torch import nn
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.distributed.pipelining import PipelineStage, Schedule1F1B, ScheduleInterleaved1F1B
from torch.distributed.tensor import DTensor
from torch.distributed.tensor.parallel import ColwiseParallel, RowwiseParallel, parallelize_module
from torch.nn.parallel import DistributedDataParallel

WIDTH = 16
STEPS = 3


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm = nn.LayerNorm(WIDTH)
        self.up = nn.Linear(WIDTH, 4 * WIDTH)
        self.down = nn.Linear(4 * WIDTH, WIDTH)

    def forward(self, x):
        return x + self.down(F.gelu(self.up(self.norm(x))))


def new_model(blocks=2):
    torch.manual_seed(0)
    return nn.Sequential(*(Block() for _ in range(blocks))).to(device)


def batch(step, shard):
    generator = torch.Generator().manual_seed(100 * step + shard)
    return (torch.randn(8, WIDTH, generator=generator).to(device) for _ in range(2))


def show(name, model, losses):
    weights = [p.full_tensor() if isinstance(p, DTensor) else p for p in model.parameters()]
    figures = [*losses, sum(weight.detach().abs().sum() for weight in weights)]
    os.write(1, f"{name} {rank} {' '.join(repr(each.item()) for each in figures)}\n".encode())


def fit(name, model, shard):
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-2, foreach="tp" not in name)
    losses = []
    for step in range(STEPS):
        x, y = batch(step, shard)
        loss = F.mse_loss(model(x), y)
        loss.backward()
        if name in ("ddp", "fsdp"):
            nn.utils.clip_grad_norm_(model.parameters(), 0.5)
        optimizer.step()
        optimizer.zero_grad()
        losses.append(loss.detach())
    show(name, model, losses)


def split_tensors(model, mesh):
    for block in model:
        parallelize_module(block, mesh, {"up": ColwiseParallel(), "down": RowwiseParallel()})
    return model


def shard_weights(model, mesh):
    for block in model:
        fully_shard(block, mesh=mesh)
    return fully_shard(model, mesh=mesh)


def pipeline(name, stages_per_rank):
    count = world_size * stages_per_rank
    blocks = new_model(count)
    indices = range(rank, count, world_size)
    stages = [PipelineStage(blocks[index], index, count, device) for index in indices]
    if stages_per_rank == 1:
        schedule = Schedule1F1B(stages[0], n_microbatches=4, loss_fn=F.mse_loss)
    else:
        schedule = ScheduleInterleaved1F1B(stages, n_microbatches=4, loss_fn=F.mse_loss)
    own = nn.ModuleList(blocks[index] for index in indices)
    optimizer = torch.optim.SGD(own.parameters(), lr=0.1)
    losses = []
    for step in range(STEPS):
        x, y = batch(step, 0)
        of_step = []
        schedule.step(*[x] * (rank == 0), target=y, losses=of_step)
        optimizer.step()
        optimizer.zero_grad()
        losses += of_step
    show(name, own, losses)


def mesh_of(*shape, names=None):
    return init_device_mesh(device.type, shape, mesh_dim_names=names)


def both():
    mesh = mesh_of(2, world_size // 2, names=("dp", "tp"))
    model = shard_weights(split_tensors(new_model(), mesh["tp"]), mesh["dp"])
    fit("fsdp_tp", model, mesh["dp"].get_local_rank())


WAYS = {
    "ddp": lambda: fit("ddp", DistributedDataParallel(new_model(), bucket_cap_mb=0.002), rank),
    "fsdp": lambda: fit("fsdp", shard_weights(new_model(), mesh_of(world_size)), rank),
    "hsdp": lambda: fit(
        "hsdp",
        shard_weights(new_model(), mesh_of(2, world_size // 2, names=("copies", "shards"))),
        rank,
    ),
    "tp": lambda: fit("tp", split_tensors(new_model(), mesh_of(world_size)), 0),
    "fsdp_tp": both,
    "1f1b": lambda: pipeline("1f1b", 1),
    "interleaved": lambda: pipeline("interleaved", 2),
}

has_gpus = torch.cuda.is_available()
device = torch.device("cuda", int(os.environ["LOCAL_RANK"])) if has_gpus else torch.device("cpu")
rank, world_size = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
if has_gpus:
    torch.cuda.set_device(device)
dist.init_process_group(
    "nccl" if has_gpus else "gloo",
    init_method=os.environ.get("INIT_METHOD"),
    rank=rank,
    world_size=world_size,
    device_id=device if has_gpus and "EAGER" in os.environ else None,
)
for way in sys.argv[1:] or WAYS:
    WAYS[way]()
dist.destroy_process_group()

"""Trains a small model with DistributedDataParallel. It knows nothing of podsim."""

import os

import torch
import torch.distributed as dist
from torch import nn

torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
dist.init_process_group("nccl")
rank = dist.get_rank()

torch.manual_seed(0)
layers = nn.Sequential(nn.Linear(256, 1024), nn.ReLU(), nn.Linear(1024, 256)).cuda()
model = nn.parallel.DistributedDataParallel(layers)
optimizer = torch.optim.Adam(model.parameters())

torch.manual_seed(rank)
for _ in range(3):
    batch = torch.randn(64, 256, device="cuda")
    loss = nn.functional.mse_loss(model(batch), batch)
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()
    dist.all_reduce(loss, dist.ReduceOp.AVG)
    if rank == 0:
        print(f"loss {loss.item():.2f}")
dist.destroy_process_group()

"""Makes every call of a process group, and prints what each rank gets.

It uses the backend that its argument names. NCCL's tensors are on GPUs.
"""

import os
import sys

import torch
import torch.distributed as dist
import torch.distributed._functional_collectives as functional
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.tensor import Replicate, Shard, distribute_tensor

backend = sys.argv[1]
rank, size = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
device = torch.device("cuda", rank) if backend == "nccl" else torch.device("cpu")
if backend == "nccl":
    torch.cuda.set_device(device)
dist.init_process_group(backend, os.environ.get("INIT_METHOD"), rank=rank, world_size=size)
world = dist.group.WORLD
after, before = (rank + 1) % size, (rank - 1) % size


def own(count=4, dtype=torch.float32):
    return (torch.arange(count, device=device) * (rank + 1) + rank + 1).to(dtype)


def blank(count=4):
    return torch.zeros(count, device=device)


def show(name, value):
    value = torch.utils._pytree.tree_map_only(torch.Tensor, lambda each: (each + 0).tolist(), value)
    os.write(1, f"{name} on {rank}: {value}\n".encode())


for dtype in (torch.float32, torch.float64, torch.bfloat16, torch.int32, torch.int64, torch.uint8):
    for op in ("SUM", "MIN", "MAX", "PRODUCT")[: 3 if dtype == torch.bfloat16 else 4]:
        dist.all_reduce(tensor := own(dtype=dtype), getattr(dist.ReduceOp, op))
        show(f"all_reduce {op} {dtype}", tensor)
dist.all_reduce(tensor := own(), dist.ReduceOp.AVG)
show("average", tensor)
dist.all_reduce(tensor := torch.complex(own(), -own()))
show("complex", tensor)
dist.all_reduce(tensor := own(0))
show("empty", tensor)
dist.all_reduce((tensor := own(8))[2:5], async_op=True).wait()
show("a slice", tensor)
dist.broadcast(tensor := own(), src=2)
show("broadcast", tensor)
dist.reduce(tensor := own(), dst=1)
show("reduce", tensor if rank == 1 else None)
dist.all_gather(tensors := [blank() for _ in range(size)], own())
show("all_gather", tensors)
dist.all_gather_single(tensor := blank(4 * size), own())
show("all_gather_single", tensor)
dist.gather(own(), tensors := [blank() for _ in range(size)] if rank == 3 else None, dst=3)
show("gather", tensors)
dist.scatter(tensor := blank(), list(own(4 * size).chunk(size)) if rank == 1 else None, src=1)
show("scatter", tensor)
dist.reduce_scatter(tensor := blank(), list(own(4 * size).chunk(size)))
show("reduce_scatter", tensor)
dist.reduce_scatter_single(tensor := blank(), own(4 * size), dist.ReduceOp.MAX)
show("reduce_scatter_single", tensor)
dist.all_to_all_single(tensor := blank(2 * size), own(2 * size))
show("all_to_all_single", tensor)
sent, expected = list(range(size)), [rank] * size
dist.all_to_all_single(tensor := blank(sum(expected)), own(sum(sent)), expected, sent)
show("uneven all_to_all_single", tensor)

tensor = blank()
for is_sending in (rank % 2 == 0, rank % 2 == 1):
    dist.send(own(), after) if is_sending else dist.recv(tensor, before)
show("send and recv", tensor)
ops = [dist.P2POp(dist.isend, own(), before), dist.P2POp(dist.irecv, tensor := blank(), after)]
for work in dist.batch_isend_irecv(ops):
    work.wait()
show("batch_isend_irecv", tensor)

dist.all_gather_object(objects := [None] * size, {"rank": rank, "text": "x" * rank})
show("all_gather_object", objects)
dist.broadcast_object_list(objects := [rank, str(rank)], src=3)
show("broadcast_object_list", objects)
dist.gather_object(rank, objects := [None] * size if rank == 0 else None)
show("gather_object", objects)
dist.scatter_object_list(objects := [None], [f"for {each}" for each in range(size)], src=0)
show("scatter_object_list", objects)

odd = dist.new_group([1, 3])
if rank % 2 == 1:
    dist.broadcast(tensor := own(), src=3, group=odd)
    show("a subgroup", (tensor, dist.get_rank(odd), dist.get_process_group_ranks(odd)))

show("functional all_reduce", functional.all_reduce(own(), "sum", world))
show("functional all_gather", functional.all_gather_single(own(), 0, world))
show("functional reduce_scatter", functional.reduce_scatter_single(own(8), "sum", 0, world))
show("functional all_to_all", functional.all_to_all_single(own(8), None, None, world))
show("functional broadcast", functional.broadcast(own(), 1, world))
show("functional coalesced", functional.all_reduce_coalesced([own(2), own(3)], "max", world))

mesh = init_device_mesh(device.type, (2, size // 2))
rows = distribute_tensor(own(30).view(5, 6), mesh, [Shard(0), Replicate()])
show("a DTensor's columns", rows.redistribute(mesh, [Shard(1), Shard(0)]).to_local())
show("a DTensor's product", (rows.T @ rows).full_tensor())

if backend == "gloo":
    dist.all_reduce(tensor := own(dtype=torch.int64), dist.ReduceOp.BXOR)
    show("bitwise", tensor)
    sends = [dist.isend(own() * tag, after, tag=tag) for tag in (1, 2)]
    for tag in (2, 1):
        show(f"from any rank with tag {tag}", (dist.recv(tensor := blank(), tag=tag), tensor))
    for work in sends:
        work.wait()
    dist.monitored_barrier()
dist.barrier()
dist.destroy_process_group()

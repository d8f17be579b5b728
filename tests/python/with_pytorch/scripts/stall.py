"""Stalls real gloo, and writes each rank's Flight Recorder dump, as JSON and as a pickle.

Rank 2 skips a call of a subgroup. The buffer is so short that it wraps.
"""

import os
import time
from pathlib import Path

os.environ["TORCH_FR_BUFFER_SIZE"] = "6"

import torch
import torch.distributed as dist

rank = int(os.environ["RANK"])
dist.init_process_group("gloo", os.environ["INIT_METHOD"], rank=rank, world_size=4)
group = dist.new_group([1, 2, 3])
for _ in range(5):
    dist.all_reduce(torch.ones(8))
    if rank > 0:
        dist.broadcast(torch.ones(2, 3), 1, group)
if rank in (1, 3):
    work = dist.all_reduce(torch.ones(5), group=group, async_op=True)  # stalls
else:
    work = dist.all_reduce(torch.ones(8), async_op=True)

Path(f"trace_{rank}").write_bytes(torch._C._distributed_c10d._dump_fr_trace())
Path(f"trace_{rank}.json").write_bytes(torch._C._distributed_c10d._dump_fr_trace_json())
while len(list(Path().glob("trace_*.json"))) < 4:
    time.sleep(0.05)
os._exit(0)

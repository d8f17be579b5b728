"""Two ranks swap tensors. This passes on gloo, and hangs on NCCL. Its cure is batch_isend_irecv."""

import os

import torch
import torch.distributed as dist

torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
dist.init_process_group("nccl")
peer = dist.get_rank() ^ 1

outgoing = torch.ones(1 << 21, device="cuda")
incoming = torch.empty_like(outgoing)
send = dist.isend(outgoing, peer)
receive = dist.irecv(incoming, peer)
send.wait()
receive.wait()
print(incoming.sum().item())

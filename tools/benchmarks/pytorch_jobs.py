"""The scripts that pytorch_ranks.py times. The argument names one."""

import os
import sys
import time
from typing import Any

import torch
import torch.distributed as dist
import torch.nn.functional as F
from torch import Tensor, nn
from torch.distributed.fsdp import MixedPrecisionPolicy, fully_shard

# Llama 3 8B.
LAYERS, HIDDEN, HEADS, KV_HEADS, FFN, VOCAB, SEQ = 32, 4096, 32, 8, 14336, 128256, 4096
HEAD_DIM = HIDDEN // HEADS


def linear(inputs: int, outputs: int) -> nn.Linear:
    return nn.Linear(inputs, outputs, bias=False)


def rotated(heads: Tensor, turns: Tensor) -> Tensor:
    pairs = torch.view_as_complex(heads.float().unflatten(-1, (-1, 2)))
    return torch.view_as_real(pairs * turns).flatten(-2).type_as(heads)


class Layer(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.norms = nn.ModuleList(nn.RMSNorm(HIDDEN) for _ in range(2))
        self.query, self.output = linear(HIDDEN, HIDDEN), linear(HIDDEN, HIDDEN)
        self.key, self.value = (linear(HIDDEN, KV_HEADS * HEAD_DIM) for _ in range(2))
        self.gate, self.up, self.down = (
            linear(HIDDEN, FFN),
            linear(HIDDEN, FFN),
            linear(FFN, HIDDEN),
        )

    def forward(self, x: Tensor, turns: Tensor) -> Tensor:
        normed = self.norms[0](x)
        query, key, value = (
            part(normed).unflatten(-1, (-1, HEAD_DIM))
            for part in (self.query, self.key, self.value)
        )
        heads = (
            each.transpose(1, 2) for each in (rotated(query, turns), rotated(key, turns), value)
        )
        attended = F.scaled_dot_product_attention(*heads, is_causal=True, enable_gqa=True)
        x = x + self.output(attended.transpose(1, 2).flatten(2))
        normed = self.norms[1](x)
        return x + self.down(F.silu(self.gate(normed)) * self.up(normed))


class Llama(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.embedding = nn.Embedding(VOCAB, HIDDEN)
        self.layers = nn.ModuleList(Layer() for _ in range(LAYERS))
        self.norm, self.output = nn.RMSNorm(HIDDEN), linear(HIDDEN, VOCAB)

    def forward(self, tokens: Tensor) -> Tensor:
        turns = torch.ones(SEQ, 1, HEAD_DIM // 2, dtype=torch.complex64, device=tokens.device)
        x = self.embedding(tokens)
        for layer in self.layers:
            x = layer(x, turns)
        return F.cross_entropy(self.output(self.norm(x)).flatten(0, 1).float(), tokens.flatten())


def sharded_llama(mesh: Any, made_on: str) -> tuple[Any, Any]:
    with torch.device(made_on):
        model = Llama()
    policy = MixedPrecisionPolicy(param_dtype=torch.bfloat16, reduce_dtype=torch.float32)
    for module in (*model.layers, model):
        fully_shard(module, mesh=mesh, mp_policy=policy)
    if made_on == "meta":
        model.to_empty(device=mesh.device_type)
    return model, torch.optim.AdamW(model.parameters(), foreach=True)


def step(model: Any, optimizer: Any, tokens: Tensor) -> None:
    model(tokens).backward()
    optimizer.step()
    optimizer.zero_grad()


def large() -> None:
    """Prints the second step's time in seconds, and the peak memory."""
    torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
    dist.init_process_group("nccl")
    model, optimizer = sharded_llama(
        dist.init_device_mesh("cuda", (dist.get_world_size(),)), made_on="meta"
    )
    for _ in range(2):
        start = time.perf_counter()
        step(model, optimizer, torch.randint(VOCAB, (1, SEQ), device="cuda"))
        torch.cuda.synchronize()
    if dist.get_rank() == 0:
        print(time.perf_counter() - start, torch.cuda.max_memory_allocated())


def tracked() -> None:
    """Prints the peak of the same job, by PyTorch's own tracker on its fake process group."""
    from torch._subclasses.fake_tensor import FakeTensorMode
    from torch.distributed._tools.fsdp2_mem_tracker import FSDPMemTracker
    from torch.testing._internal.distributed.fake_pg import FakeStore

    dist.init_process_group("fake", rank=0, world_size=1024, store=FakeStore())
    mesh = dist.init_device_mesh("cpu", (1024,))
    with FakeTensorMode(allow_non_fake_inputs=True):
        model, optimizer = sharded_llama(mesh, made_on="cpu")
        tokens = torch.randint(VOCAB, (1, SEQ))
        # In the first step DTensor runs operators on whole tensors, which the tracker would count.
        step(model, optimizer, tokens)
        tracker = FSDPMemTracker(model, optimizer)
        tracker.track_inputs((tokens,))
        with tracker:
            step(model, optimizer, tokens)
    print(tracker.get_tracker_snapshot("peak")[torch.device("cpu")]["Total"])


def small() -> None:
    has_gpus = torch.cuda.is_available()
    device = int(os.environ["LOCAL_RANK"]) if has_gpus else "cpu"
    dist.init_process_group("nccl" if has_gpus else "gloo")
    layers = nn.Sequential(nn.Linear(64, 256), nn.ReLU(), nn.Linear(256, 10)).to(device)
    model = nn.parallel.DistributedDataParallel(layers)
    optimizer = torch.optim.Adam(model.parameters())
    for _ in range(50):
        F.cross_entropy(
            model(torch.randn(32, 64).to(device)), torch.randint(10, (32,)).to(device)
        ).backward()
        optimizer.step()
        optimizer.zero_grad()
    dist.barrier()
    # With many ranks on few cores, real gloo at times never finishes shutting down.
    os._exit(0)


if __name__ == "__main__":
    {"large": large, "tracked": tracked, "small": small}[sys.argv[1]]()

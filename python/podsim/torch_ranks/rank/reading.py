"""The host reads a tensor's values."""

from collections.abc import Sequence

import torch

from podsim.torch_ranks.rank import races
from podsim.torch_ranks.rank.blocks import Truth, block_of
from podsim.torch_ranks.rank.host import at_caller, host
from podsim.torch_ranks.rank.queues import Queue, device
from podsim.torch_ranks.rank.values import blockers_of, tasks

# The host's own code comes after nothing but what the host has waited for.
HOST_QUEUE = Queue("host")


def wait_for_values(
    reads: Sequence[torch.Tensor], writes: Sequence[torch.Tensor], call: str
) -> None:
    """If any is on the device, the host first waits for the current stream."""
    is_on_device = any(block_of(tensor).side >= 0 for tensor in (*reads, *writes))
    for tensors, is_write in ((reads, False), (writes, True)):
        for tensor in tensors:
            block = block_of(tensor)
            if block.accesses:
                races.check(
                    tensor, block, is_write, device.queue if is_on_device else HOST_QUEUE, call
                )
    if is_on_device:
        device.wait_for(device.queue.mark(), call)
    tasks.wait(blockers_of(reads, writes), call)


def note_placeholder(tensor: torch.Tensor, call: str) -> None:
    if block_of(tensor).truth != Truth.TRUE:
        host.note(f"{call}{at_caller()} got a placeholder, and not the true value")


def wait_until_home(tensor: torch.Tensor, call: str) -> None:
    """For code that reads the storage's bytes directly."""
    with torch._C.DisableTorchFunction():
        wait_for_values([tensor], [], call)
        block = block_of(tensor)
        tasks.wait([use.task for use in block.reads + block.writes], call)
        note_placeholder(tensor, call)

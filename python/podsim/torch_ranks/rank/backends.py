"""When a group's calls run, by the rules of NCCL and of gloo.

NCCL: a communicator's calls run in order. An asynchronous one runs on the communicator's stream,
and another on the current stream. The first call sets the communicator up, and holds the host until
every member has made one. Unless the group was given a `device_id`, each pair of ranks has a
communicator of its own for sends and receives outside a batch. Tags mean nothing.

gloo: calls run on the hosts, side by side. Collectives are matched in order, and messages by tag.
Waiting for one holds the host.
"""

import os
from dataclasses import dataclass, replace
from datetime import timedelta
from types import SimpleNamespace

import torch
import torch.distributed as dist

from podsim import places
from podsim.torch_ranks.messages import Leg, Line, Op, picoseconds
from podsim.torch_ranks.rank import collectives, races
from podsim.torch_ranks.rank.blocks import UNPLACED, block_of
from podsim.torch_ranks.rank.host import host
from podsim.torch_ranks.rank.parts import Part
from podsim.torch_ranks.rank.queues import Queue, device
from podsim.torch_ranks.rank.values import unseen
from podsim.torch_ranks.rank.work import Call, Work

NCCL_TIMEOUT = timedelta(minutes=10)
GLOO_TIMEOUT = timedelta(minutes=30)


def is_wait_blocking() -> bool:
    return "1" in (os.environ.get("TORCH_NCCL_BLOCKING_WAIT"), os.environ.get("NCCL_BLOCKING_WAIT"))


def tensors_of(parts: list[Part]) -> list[tuple[torch.Tensor, bool]]:
    """Each with whether it is written."""
    reads = [(tensor, False) for part in parts for tensor in part.inputs]
    return reads + [(tensor, True) for part in parts for tensor in part.outputs]


def issue(
    parts: list[Part],
    queue: Queue,
    timeout: timedelta,
    is_on_hosts: bool,
    blocks_host: bool = False,
) -> Work:
    """Puts one call on the queue, after what is there."""
    tensors = tensors_of(parts)
    text = parts[0].leg.text if parts else "an empty batch"
    place = places.caller()
    is_fatal = not is_on_hosts and not is_wait_blocking()
    op = Op(
        "call",
        text,
        place=place,
        legs=[part.leg for part in parts],
        timeout=picoseconds(timeout),
        is_timeout_fatal=is_fatal,
    )
    with torch._C.DisableTorchFunction():
        is_on_device = not is_on_hosts or any(block_of(tensor).side >= 0 for tensor, _ in tensors)
        if is_on_device:
            queue.follow(device.queue.mark())
        for tensor, is_write in tensors:
            races.check_call(tensor, block_of(tensor), is_write, queue, text)
    # The check may have put the current stream behind a call whose future was taken.
    if is_on_device:
        queue.follow(device.queue.mark())
    number = queue.append(op, is_on_hosts)
    call = Call(queue, number, f"{text} at {place}", is_on_hosts, blocks_host)
    with unseen():
        for index, part in enumerate(parts):
            part.exchange_values((number, index))
        for tensor, is_write in tensors:
            races.record(call, tensor, block_of(tensor), is_write)
    return Work(
        call,
        [tensor for tensor, is_write in tensors if is_write],
        [tensor for tensor, _ in tensors],
    )


def meet_on_hosts(parts: list[Part], timeout: timedelta) -> None:
    issue(parts, Queue("host"), timeout, is_on_hosts=True).wait()


class Backend:
    """The attributes that are not podsim's are those that torch.distributed asks of a backend."""

    supports_splitting = False
    supports_coalescing = False

    def __init__(self, line: Line, timeout: timedelta) -> None:
        # Of the group's collectives.
        self.line = line
        self.timeout = timeout
        self.options = SimpleNamespace()
        self.call_count = 0

    def _set_default_timeout(self, timeout: timedelta) -> None:
        self.timeout = timeout

    def _set_sequence_number_for_group(self) -> None:
        pass

    def _get_sequence_number_for_group(self) -> int:
        return self.call_count

    def peer(self, position: int) -> int:
        if not 0 <= position < len(self.line.members):
            raise ValueError(f"Invalid rank {position} in a group of {len(self.line.members)}")
        return self.line.members[position]


class Gloo(Backend):
    def __init__(self, line: Line, timeout: timedelta) -> None:
        super().__init__(replace(line, key=(*line.key, "gloo"), is_on_hosts=True), timeout)
        setup = replace(self.line, key=(*self.line.key, "setup"))
        meet_on_hosts(collectives.barrier(setup, "the making of a gloo group"), timeout)

    def name(self) -> str:
        return "gloo"

    def message_line(self, sender: int, receiver: int, tag: int) -> Line:
        if sender == receiver:
            raise RuntimeError("gloo cannot send to, or receive from, the rank itself")
        name = self.line.name + (f" with tag {tag}" if tag else "")
        return Line(
            name, (sender, receiver), (*self.line.key, tag), is_for_messages=True, is_on_hosts=True
        )

    def run(self, parts: list[Part], timeout: timedelta | None = None) -> Work:
        self.call_count += 1
        return issue(parts, Queue("gloo"), timeout or self.timeout, is_on_hosts=True)


@dataclass
class Communicator:
    line: Line
    queue: Queue

    def message_line(self, sender: int, receiver: int) -> Line:
        return replace(self.line, members=(sender, receiver), is_for_messages=True)


class Nccl(Backend):
    supports_splitting = True
    supports_coalescing = True

    def __init__(self, line: Line, timeout: timedelta) -> None:
        super().__init__(line, timeout)
        # It was given a `device_id`.
        self.is_eager = False
        # By the GPU's index, and by the peer or None.
        self._communicators: dict[tuple[int, int | None], Communicator] = {}

    def name(self) -> str:
        return "nccl"

    def communicator(self, index: int, cause: str, peer: int | None = None) -> Communicator:
        """Sets it up if this is its first use. `cause` names the call."""
        peer = None if self.is_eager else peer
        if (index, peer) not in self._communicators:
            # A rank that turns to another GPU needs another communicator, and so do its peers.
            turn = sum(other == peer for _, other in self._communicators)
            line = replace(self.line, key=(*self.line.key, turn))
            if turn > 0:
                line = replace(line, name=f"{self.line.name} (on a second GPU)")
            if peer is not None:
                pair = tuple(sorted((host.identity.rank, peer)))
                line = Line(
                    f"the communicator of ranks {pair[0]} and {pair[1]} in {line.name}",
                    pair,
                    (*line.key, "pair"),
                )
            self._set_up(line, index, cause)
            self._communicators[index, peer] = Communicator(line, Queue(line.name))
        return self._communicators[index, peer]

    def _set_up(self, line: Line, index: int, cause: str) -> None:
        with unseen():
            own = torch.tensor([host.identity.rank, host.identity.node, index])
            everyone = torch.empty(len(line.members), 3, dtype=own.dtype)
        leg = Leg(
            replace(line, is_on_hosts=True),
            f"{cause} (the first call, which holds the host)",
            op="all_gather",
            size=everyone.nbytes,
        )
        try:
            meet_on_hosts([Part(leg, [own], [everyone])], self.timeout)
        except RuntimeError as error:
            raise dist.DistBackendError(
                f"setting up the NCCL communicator failed: {error}"
            ) from None
        with unseen():
            rows = torch._C.TensorBase.tolist(everyone)
        rank_by_gpu: dict[tuple[int, int], int] = {}
        for rank, node, gpu in rows:
            if rank_by_gpu.setdefault((node, gpu), rank) != rank:
                raise dist.DistBackendError(
                    "NCCL error: invalid usage. Duplicate GPU detected : "
                    f"rank {rank_by_gpu[node, gpu]} and rank {rank} both on CUDA device {gpu}"
                )

    def connect_eagerly(self, index: int, cause: str) -> None:
        self.is_eager = True
        self.communicator(index, cause)

    def split(self, cause: str) -> None:
        """Every member takes part, whether or not it is in the new group."""
        line = replace(self.line, key=(*self.line.key, "split"), is_on_hosts=True)
        meet_on_hosts(
            collectives.barrier(line, f"{cause}, which splits the communicator,"), self.timeout
        )

    def usual_index(self) -> int:
        """The GPU of a barrier that names none."""
        indices = [index for index, _ in self._communicators]
        return min(indices, default=host.identity.rank % len(host.identity.devices))

    def run(
        self,
        communicator: Communicator,
        parts: list[Part],
        is_async: bool,
        blocks_host: bool = False,
    ) -> Work:
        self.call_count += 1
        with torch._C.DisableTorchFunction():
            # PyTorch's C++ code has made these, and will read them directly once it has waited.
            is_for_host = any(block_of(tensor).side == UNPLACED for tensor, _ in tensors_of(parts))
        work = issue(
            parts,
            communicator.queue,
            self.timeout,
            False,
            blocks_host or is_for_host or is_wait_blocking(),
        )
        if not is_async:
            work.wait()
        return work

    def drain(self, call: str) -> None:
        for communicator in self._communicators.values():
            device.wait_for(communicator.queue.mark(), call)

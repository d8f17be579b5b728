"""Sends and receives."""

from datetime import timedelta
from typing import TYPE_CHECKING

import torch
import torch.distributed as dist

from podsim.torch_ranks.messages import StoreCall, Wait, picoseconds
from podsim.torch_ranks.rank import collectives
from podsim.torch_ranks.rank.backends import GLOO_TIMEOUT, Gloo, Nccl
from podsim.torch_ranks.rank.host import at_caller, host
from podsim.torch_ranks.rank.parts import Part
from podsim.torch_ranks.rank.work import Work

if TYPE_CHECKING:
    from podsim.torch_ranks.rank.group import Group

# A store of podsim's own. For each receiver and tag it queues who has sent what is not yet
# received.
MAILBOXES = "mailboxes"


def mailbox_of(gloo: Gloo, receiver: int, tag: int) -> str:
    return repr((gloo.line.key, gloo.line.members[0], receiver, tag))


def post(
    group: "Group", tensor: torch.Tensor, position: int, tag: int, is_send: bool
) -> Work | None:
    backend, index = group.backend_for([tensor])
    peer = backend.peer(position)
    ends = (host.identity.rank, peer) if is_send else (peer, host.identity.rank)
    if not (tensor.is_contiguous() if isinstance(backend, Gloo) else collectives.is_dense(tensor)):
        raise ValueError("Tensors for P2P must be non-overlapping and dense")
    if isinstance(backend, Gloo):
        if index >= 0:
            raise RuntimeError("gloo cannot send or receive a tensor that is on a GPU")
        part = collectives.message(backend.message_line(*ends, tag), tensor, is_send)
        host.call_store(
            StoreCall(
                MAILBOXES,
                "count_message",
                (mailbox_of(backend, ends[1], tag), ends[0], 1 if is_send else -1),
            )
        )
        return backend.run([part]).from_source(position)
    assert isinstance(backend, Nccl)
    if group.batch is None and peer == host.identity.rank:
        raise ValueError("Invalid destination rank: outside a batch, a rank cannot send to itself")
    text = f"{'send to' if is_send else 'recv from'} rank {peer}"
    communicator = (
        backend.communicator(index, text, peer)
        if group.batch is None
        else backend.communicator(index, "batch_isend_irecv")
    )
    return group.run_on_nccl(
        communicator,
        [collectives.message(communicator.message_line(*ends), tensor, is_send)],
        is_async=True,
    )


def without_own_messages(parts: list[Part]) -> list[Part]:
    """Copies what a batch sends to the rank itself, and gives the rest."""
    is_own = [
        part.leg.line.is_for_messages and len(set(part.leg.line.members)) == 1 for part in parts
    ]
    own = [part for part, flag in zip(parts, is_own, strict=True) if flag]
    sent = [tensor for part in own for tensor in part.inputs]
    received = [tensor for part in own for tensor in part.outputs]
    if [tensor.nbytes for tensor in sent] != [tensor.nbytes for tensor in received]:
        raise dist.DistBackendError(
            "NCCL error: invalid usage. Trying to send to self without a matching recv"
        )
    with torch.no_grad():
        for source, target in zip(sent, received, strict=True):
            target.copy_(source.view(target.dtype).reshape(target.shape))
    return [part for part, flag in zip(parts, is_own, strict=True) if not flag]


class AnySource(dist.Work):
    """A receive from whoever sends first. It is posted when it is waited for."""

    def __init__(self, group: "Group", tensor: torch.Tensor, tag: int) -> None:
        super().__init__()
        backend, _ = group.backend_for([tensor])
        if not isinstance(backend, Gloo):
            raise RuntimeError("ProcessGroupNCCL does not support recvAnysource")
        self._group = group
        self._gloo = backend
        self._tensor = tensor
        self._tag = tag
        self._op_count = host.op_count
        self._source = -1

    def wait(self, timeout: timedelta | None = None) -> bool:
        if self._source >= 0:
            return True
        if host.op_count != self._op_count:
            host.refuse("a receive from any rank must be waited for before the rank's next call")
        mailbox = mailbox_of(self._gloo, host.identity.rank, self._tag)
        limit = timeout or self._gloo.timeout
        wait = Wait(
            f"waits in recv from any rank{at_caller()}",
            timeout=picoseconds(limit),
            is_timeout_default=limit == GLOO_TIMEOUT,
            store=MAILBOXES,
            keys=[mailbox],
        )
        if host.wait(wait).outcome == "timeout":
            raise RuntimeError("Timed out waiting for recv operation to complete")
        sender = int(host.call_store(StoreCall(MAILBOXES, "get", (mailbox,))))
        self._source = self._gloo.line.members.index(sender)
        work = post(self._group, self._tensor, self._source, self._tag, is_send=False)
        return work is None or work.wait()

    def is_completed(self) -> bool:
        if self._source < 0:
            host.refuse("a receive from any rank cannot be polled")
        return True

    def _source_rank(self) -> int:
        return self._source

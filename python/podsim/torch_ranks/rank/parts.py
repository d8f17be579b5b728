"""A rank's part in a meeting: its leg, and the tensors that go in and come out."""

import ctypes
from collections.abc import Sequence
from dataclasses import dataclass

import torch

from podsim.torch_ranks.messages import Contents, Leg, LegId, Payload
from podsim.torch_ranks.rank.blocks import Truth, block_of
from podsim.torch_ranks.rank.host import host
from podsim.torch_ranks.rank.values import blockers_of, hide, readable, tasks

copy_into = torch._C.TensorBase.copy_


def in_memory_order(tensor: torch.Tensor) -> torch.Tensor:
    """A backend sees only bytes, and so a transposed tensor goes as it lies."""
    if tensor.is_contiguous():
        return tensor
    return tensor.permute(sorted(range(tensor.dim()), key=tensor.stride, reverse=True))


def contents_of(tensors: Sequence[torch.Tensor]) -> Contents:
    truth = max((block_of(tensor).truth for tensor in tensors), default=Truth.TRUE)
    if truth == Truth.PLACEHOLDER:
        return Contents(None)
    dense = [tensor.resolve_conj().contiguous() for tensor in tensors]
    pieces = (ctypes.string_at(tensor.data_ptr(), tensor.nbytes) for tensor in dense)
    return Contents(b"".join(pieces), is_guess=truth == Truth.GUESS)


def store_in(tensors: Sequence[torch.Tensor], contents: Contents) -> None:
    data = memoryview(contents.data or b"")
    for tensor in tensors:
        block = block_of(tensor)
        if contents.data is None or contents.is_guess:
            block.truth = max(block.truth, Truth.GUESS)
        piece, data = data[: tensor.nbytes], data[tensor.nbytes :]
        if len(piece) < tensor.nbytes:
            tensor.zero_()
        elif piece:
            copy_into(
                tensor, torch.frombuffer(bytearray(piece), dtype=tensor.dtype).view(tensor.shape)
            )


@dataclass
class Part:
    leg: Leg
    inputs: Sequence[torch.Tensor] = ()
    outputs: Sequence[torch.Tensor] = ()

    def exchange_values(self, leg_id: LegId) -> None:
        """Sends the inputs, and fills the outputs, each as soon as it can be done.

        Call it unseen.
        """
        if not self.leg.carries_values:
            return
        is_placeholder = any(
            block_of(tensor).truth == Truth.PLACEHOLDER for tensor in (*self.inputs, *self.outputs)
        )
        outputs = () if is_placeholder else self.outputs
        wants_result = bool(outputs)
        # The tensors of a list are first copied into one.
        as_sent = (
            in_memory_order
            if max(len(self.inputs), len(self.outputs)) == 1
            else torch.Tensor.detach
        )

        def post(inputs: Sequence[torch.Tensor]) -> None:
            host.payloads.append(Payload(leg_id, contents_of(inputs), wants_result))

        if blockers_of(self.inputs, []):
            hidden_inputs = [as_sent(hide(tensor)) for tensor in self.inputs]
            tasks.defer(lambda: post(hidden_inputs), hidden_inputs, [])
        else:
            post([as_sent(readable(tensor)) for tensor in self.inputs])
        if is_placeholder:
            for tensor in self.outputs:
                block_of(tensor).truth = Truth.PLACEHOLDER
        elif outputs:
            hidden_outputs = [as_sent(hide(tensor)) for tensor in outputs]
            tasks.await_result(
                leg_id, lambda contents: store_in(hidden_outputs, contents), hidden_outputs
            )

"""The parts that make up each collective. Roots are ranks within the group."""

from collections.abc import Sequence

import torch

from podsim.torch_ranks.messages import Leg, Line
from podsim.torch_ranks.rank.host import host
from podsim.torch_ranks.rank.parts import Part

Tensors = Sequence[torch.Tensor]


def dtype_name(tensor: torch.Tensor) -> str:
    return str(tensor.dtype).removeprefix("torch.")


def describe(tensor: torch.Tensor) -> str:
    return f"{dtype_name(tensor)}{list(tensor.shape)}"


def is_dense(tensor: torch.Tensor) -> bool:
    return bool(
        tensor.is_contiguous() or torch._prims_common.is_non_overlapping_and_dense_or_false(tensor)
    )


def size_of(tensors: Tensors) -> int:
    return sum(tensor.nbytes for tensor in tensors)


def leg_of(
    line: Line,
    op: str,
    sample: torch.Tensor,
    size: int,
    reduction: str | None = None,
    root: int | None = None,
) -> Leg:
    """`sample` is the tensor by which people know the call."""
    if root is not None and not 0 <= root < len(line.members):
        raise ValueError(f"invalid root rank: {root}")
    global_root = None if root is None else line.members[root]
    name = op if reduction is None else f"{op}({reduction})"
    direction = "from" if op in ("broadcast", "scatter") else "to"
    with_root = "" if root is None else f" {direction} rank {global_root}"
    return Leg(
        line,
        text=f"{name} of {describe(sample)}{with_root}",
        signature=f"{name} {sample.dtype} {global_root}",
        op=op,
        reduction=reduction or "SUM",
        root=global_root,
        dtype=dtype_name(sample),
        size=size,
    )


def is_own(line: Line, position: int) -> bool:
    return line.members[position] == host.identity.rank


def check_sizes(line: Line, whole: Tensors, share: torch.Tensor) -> None:
    if any(tensor.dtype != share.dtype for tensor in whole):
        raise TypeError("output tensor must have the same type as input tensor")
    if size_of(whole) != share.nbytes * len(line.members):
        raise ValueError(
            "one side of the call must be world_size times the size of the other, but they have "
            f"{size_of(whole) // share.itemsize} and {share.numel()} elements in a group of "
            f"{len(line.members)}"
        )


def check_count(line: Line, tensors: Tensors) -> None:
    if len(tensors) != len(line.members):
        raise ValueError(
            f"the list has {len(tensors)} tensors, and the group has {len(line.members)} ranks"
        )


def is_uneven(line: Line, tensors: Tensors) -> bool:
    """NCCL makes a call for each tensor of such a list. gloo refuses it."""
    return not line.is_on_hosts and len({tensor.shape for tensor in tensors}) > 1


def barrier(line: Line, text: str = "barrier") -> list[Part]:
    """NCCL's is an all-reduce of one number."""
    leg = Leg(line, text, signature="barrier", op="all_reduce", dtype="float32", size=4)
    return [Part(leg)]


def all_reduce(line: Line, tensor: torch.Tensor, reduction: str) -> list[Part]:
    return [Part(leg_of(line, "all_reduce", tensor, tensor.nbytes, reduction), [tensor], [tensor])]


def broadcast(line: Line, source: torch.Tensor, target: torch.Tensor, root: int) -> list[Part]:
    leg = leg_of(line, "broadcast", target, target.nbytes, root=root)
    if not is_own(line, root):
        return [Part(leg, outputs=[target])]
    return [Part(leg, [source], [] if target is source else [target])]


def reduce(
    line: Line, source: torch.Tensor, target: torch.Tensor, reduction: str, root: int
) -> list[Part]:
    leg = leg_of(line, "reduce", source, source.nbytes, reduction, root)
    return [Part(leg, [source], [target] if is_own(line, root) else [])]


def all_gather(line: Line, outputs: Tensors, tensor: torch.Tensor) -> list[Part]:
    if is_uneven(line, outputs):
        return [
            part
            for root, output in enumerate(outputs)
            for part in broadcast(line, tensor, output, root)
        ]
    check_sizes(line, outputs, tensor)
    return [Part(leg_of(line, "all_gather", tensor, size_of(outputs)), [tensor], outputs)]


def reduce_scatter(line: Line, output: torch.Tensor, inputs: Tensors, reduction: str) -> list[Part]:
    if is_uneven(line, inputs):
        return [
            part
            for root, tensor in enumerate(inputs)
            for part in reduce(line, tensor, output, reduction, root)
        ]
    check_sizes(line, inputs, output)
    return [
        Part(
            leg_of(line, "reduce_scatter", inputs[0], size_of(inputs), reduction), inputs, [output]
        )
    ]


def gather(line: Line, outputs: Tensors, tensor: torch.Tensor, root: int) -> list[Part]:
    leg = leg_of(line, "gather", tensor, tensor.nbytes * len(line.members), root=root)
    if is_own(line, root):
        check_sizes(line, outputs, tensor)
    return [Part(leg, [tensor], outputs)]


def scatter(line: Line, output: torch.Tensor, inputs: Tensors, root: int) -> list[Part]:
    leg = leg_of(line, "scatter", output, output.nbytes * len(line.members), root=root)
    if is_own(line, root):
        check_sizes(line, inputs, output)
    return [Part(leg, inputs, [output])]


def split_sizes(line: Line, tensor: torch.Tensor, rows: Sequence[int]) -> list[int]:
    """In bytes."""
    count = len(line.members)
    if not rows and len(tensor) % count != 0:
        raise RuntimeError("Tensor's dim 0 does not divide equally across group size")
    if rows and len(rows) != count:
        raise RuntimeError("Number of tensor splits not equal to group size")
    if rows and (sum(rows) != len(tensor) or min(rows) < 0):
        raise RuntimeError("Split sizes doesn't match total dim 0 size")
    row = tensor.nbytes // max(len(tensor), 1)
    return [row * each for each in rows or [len(tensor) // count] * count]


def all_to_all(
    line: Line, outputs: Tensors, inputs: Tensors, recv_sizes: list[int], send_sizes: list[int]
) -> list[Part]:
    leg = leg_of(line, "all_to_all", inputs[0], size_of(inputs))
    if len({*send_sizes, *recv_sizes}) > 1:
        leg.send_sizes = send_sizes
        leg.recv_sizes = recv_sizes
        counts = [
            [size // inputs[0].itemsize for size in sizes] for sizes in (send_sizes, recv_sizes)
        ]
        leg.text = f"all_to_all of {leg.dtype} that sends {counts[0]} and expects {counts[1]}"
    return [Part(leg, inputs, outputs)]


def message(line: Line, tensor: torch.Tensor, is_send: bool) -> Part:
    sender, receiver = line.members
    text = (
        f"send of {describe(tensor)} to rank {receiver}"
        if is_send
        else f"recv of {describe(tensor)} from rank {sender}"
    )
    leg = Leg(line, text, dtype=dtype_name(tensor), size=tensor.nbytes)
    return Part(leg, inputs=[tensor]) if is_send else Part(leg, outputs=[tensor])

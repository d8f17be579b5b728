"""What each member of a meeting gets, from the bytes that all have brought."""

from collections.abc import Callable, Sequence
from itertools import accumulate
from typing import Any

import torch

from podsim.torch_ranks.messages import Leg

REDUCTIONS: dict[str, Callable[..., Any]] = {
    "SUM": torch.add,
    "AVG": torch.add,
    "PRODUCT": torch.mul,
    "MIN": torch.minimum,
    "MAX": torch.maximum,
    "BAND": torch.bitwise_and,
    "BOR": torch.bitwise_or,
    "BXOR": torch.bitwise_xor,
}


def reduced(leg: Leg, parts: Sequence[bytes]) -> bytes:
    """In the order of the ranks, and rounded after each step, as a ring does."""
    if not parts[0]:
        return b""
    dtype = getattr(torch, leg.dtype)
    # The CPU has no arithmetic on 8-bit floats.
    is_narrow = dtype.is_floating_point and dtype.itemsize == 1
    working = torch.float32 if is_narrow else dtype
    tensors = (torch.frombuffer(bytearray(part), dtype=dtype).to(working) for part in parts)
    total = next(tensors)
    for tensor in tensors:
        total = REDUCTIONS[leg.reduction](total, tensor).to(dtype).to(working)
    if leg.reduction == "AVG":
        is_fractional = dtype.is_floating_point or dtype.is_complex
        total = total.div(len(parts), rounding_mode=None if is_fractional else "trunc")
    return bytes(total.to(dtype).view(torch.uint8).numpy())


def share(whole: bytes, index: int, count: int, sizes: Sequence[int] = ()) -> bytes:
    if not sizes:
        size = len(whole) // count
        return whole[index * size : (index + 1) * size]
    starts = [0, *accumulate(sizes)]
    return whole[starts[index] : starts[index + 1]]


def results_of(legs: Sequence[Leg], parts: Sequence[bytes]) -> Callable[[int], bytes]:
    """All are by position on the line, and so is the argument of the result."""
    leg = legs[0]
    count = len(parts)
    if leg.line.is_for_messages:
        return lambda _: parts[0]
    if leg.op == "all_to_all":
        return lambda index: b"".join(
            share(part, index, count, sender.send_sizes)
            for sender, part in zip(legs, parts, strict=True)
        )
    if leg.op in ("broadcast", "scatter"):
        assert leg.root is not None
        whole = parts[leg.line.members.index(leg.root)]
    elif leg.op in ("all_gather", "gather"):
        whole = b"".join(parts)
    else:
        whole = reduced(leg, parts)
    if leg.op in ("scatter", "reduce_scatter"):
        return lambda index: share(whole, index, count)
    return lambda _: whole

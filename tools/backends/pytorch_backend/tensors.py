"""Converts between a scenario's tensors and PyTorch's."""

import math
from typing import Any

import torch
from common.answers import Json, Unsupported

DTYPES = {
    "pred": torch.bool,
    "bf16": torch.bfloat16,
    "u8": torch.uint8,
    **{f"f{bits}": getattr(torch, f"float{bits}") for bits in (16, 32, 64)},
    **{f"s{bits}": getattr(torch, f"int{bits}") for bits in (8, 16, 32, 64)},
}
NAMES = {dtype: name for name, dtype in DTYPES.items()}


def to_tensor(tensor: Json) -> torch.Tensor:
    dtype = DTYPES.get(tensor["dtype"], getattr(torch, tensor["dtype"], None))
    if dtype not in NAMES:
        raise Unsupported(f"gloo takes no tensors of dtype {tensor['dtype']}")
    values = tensor.get("values", [])
    if min(tensor["shape"], default=0) < 0 or len(values) != math.prod(tensor["shape"]):
        raise Unsupported("a real computation needs as many values as the shape has")
    if dtype.is_floating_point:
        return (
            torch.tensor([float(x) for x in values], dtype=torch.float64)
            .to(dtype)
            .reshape(tensor["shape"])
        )
    return torch.tensor(values, dtype=dtype).reshape(tensor["shape"])


def values_of(tensor: torch.Tensor) -> list[Any]:
    return [x if math.isfinite(x) else str(x) for x in tensor.flatten().tolist()]


def from_tensor(tensor: torch.Tensor) -> Json:
    return {"dtype": NAMES[tensor.dtype], "shape": list(tensor.shape), "values": values_of(tensor)}

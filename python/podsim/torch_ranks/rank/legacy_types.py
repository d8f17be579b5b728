"""torch.cuda.FloatTensor and its kind, which older code still makes its tensors with."""

from typing import Any

import torch

from podsim.torch_ranks.rank.tensors import call_base, new_like, side_of, to

NAMES = ("Float", "Double", "Half", "BFloat16", "Long", "Int", "Short", "Char", "Byte", "Bool")


class CudaType(type):
    dtype: torch.dtype

    def __call__(cls, *args: Any, device: Any = None) -> torch.Tensor:
        return new_like(
            torch.empty(0, dtype=cls.dtype, device="cuda" if device is None else device), *args
        )

    def __instancecheck__(cls, instance: Any) -> bool:
        return (
            isinstance(instance, torch.Tensor) and instance.is_cuda and instance.dtype == cls.dtype
        )


def of_type(tensor: torch.Tensor, dtype: Any = None, non_blocking: bool = False) -> Any:
    """Tensor.type."""
    if dtype is None:
        name = call_base("type", tensor)
        return name.replace("torch.", "torch.cuda.") if side_of(tensor) >= 0 else name
    if isinstance(dtype, torch.dtype):
        return to(tensor, dtype)
    if isinstance(dtype, str):
        dtype = getattr(torch.cuda if ".cuda." in dtype else torch, dtype.rpartition(".")[2])
    where = (
        "cpu" if not isinstance(dtype, CudaType) else tensor.device if tensor.is_cuda else "cuda"
    )
    return to(
        tensor,
        where,
        torch.get_default_dtype() if dtype is torch.Tensor else dtype.dtype,
        non_blocking,
    )


def install() -> None:
    for name in (f"{each}Tensor" for each in NAMES):
        members = {"dtype": getattr(torch, name).dtype, "is_cuda": True, "__module__": "torch.cuda"}
        setattr(torch.cuda, name, CudaType(name, (), members))
    torch.Tensor.type = of_type

"""torch.autocast("cuda").

The tensors are really on the CPU, so the CPU's autocast is turned on with it. The two cast
different operators, and so the CPU's rules are replaced by CUDA's, which PyTorch's manual lists.
"""

import functools
import warnings
from collections.abc import Callable
from typing import Any

import torch

from podsim.torch_ranks.rank.operators import map_tensors, tensors_in
from podsim.torch_ranks.rank.tensors import side_of

# Every other operator that CUDA's autocast knows runs in float32.
IN_LOWER_PRECISION = (
    "_convolution addbmm addmm addmv addr baddbmm bmm chain_matmul conv1d conv2d conv3d conv_tbc "
    "conv_transpose1d conv_transpose2d conv_transpose3d convolution einsum gru_cell "
    "linalg_multi_dot "
    "linalg_vecdot linear lstm_cell matmul mm mv prelu rnn_relu_cell rnn_tanh_cell "
    "scaled_dot_product_attention"
)
IN_WIDEST_INPUT = (
    "addcdiv addcmul atan2 bilinear cross dot vdot grid_sampler index_put scatter_add tensordot"
)
# cuDNN runs these in the lower precision.
RECURRENT = ("lstm", "gru", "rnn_tanh", "rnn_relu")
AUTOCAST_CPU = torch._C.DispatchKeySet(torch._C.DispatchKey.AutocastCPU)

set_enabled = torch.set_autocast_enabled
set_dtype = torch.set_autocast_dtype


def is_eligible(tensor: torch.Tensor) -> bool:
    return tensor.is_floating_point() and tensor.dtype != torch.float64 and side_of(tensor) >= 0


def dtype_for(name: str, tensors: list[torch.Tensor]) -> torch.dtype:
    if name == "binary_cross_entropy":
        raise RuntimeError(
            "torch.nn.functional.binary_cross_entropy and torch.nn.BCELoss are unsafe to autocast."
        )
    lower = torch.get_autocast_dtype("cuda")
    if name in IN_WIDEST_INPUT.split():
        return torch.float32 if any(tensor.dtype == torch.float32 for tensor in tensors) else lower
    return lower if name in (*IN_LOWER_PRECISION.split(), *RECURRENT) else torch.float32


def casting(name: str, overload: Any) -> Callable[..., Any]:
    def kernel(*args: Any, **kwargs: Any) -> Any:
        with torch._C._ExcludeDispatchKeyGuard(AUTOCAST_CPU):
            tensors = [
                tensor for tensor in tensors_in((*args, *kwargs.values())) if is_eligible(tensor)
            ]
            if tensors and torch.is_autocast_enabled("cuda"):
                dtype = dtype_for(name, tensors)
                args, kwargs = map_tensors(
                    lambda tensor: tensor.to(dtype) if is_eligible(tensor) else tensor,
                    (args, kwargs),
                )
            return overload(*args, **kwargs)

    return kernel


@functools.cache
def replace_rules() -> torch.library.Library:
    library = torch.library.Library("aten", "IMPL")
    has_kernel = torch._C._dispatch_has_kernel_for_dispatch_key
    for full_name in torch._C._dispatch_get_all_op_names():
        namespace, _, overload_name = full_name.partition("::")
        name, _, overload = overload_name.partition(".")
        on_cuda = has_kernel(full_name, "AutocastCUDA") or name in RECURRENT
        on_cpu = has_kernel(full_name, "AutocastCPU")
        # The CPU's own rule also caches a weight's cast, as CUDA's does.
        if (
            namespace != "aten"
            or not (on_cuda or on_cpu)
            or (on_cuda and on_cpu and name in IN_LOWER_PRECISION.split())
        ):
            continue
        func = getattr(getattr(torch.ops.aten, name), overload or "default")
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            library.impl(
                overload_name,
                casting(name, func) if on_cuda else torch.library.fallthrough_kernel,
                "AutocastCPU",
                allow_override=True,
            )
    return library


def set_autocast_enabled(*args: Any) -> None:
    set_enabled(*args)
    if args[:-1] in ((), ("cuda",)):
        if args[-1]:
            replace_rules()
        set_enabled("cpu", args[-1])


def set_autocast_dtype(device_type: str, dtype: torch.dtype) -> None:
    set_dtype(device_type, dtype)
    if device_type == "cuda":
        set_dtype("cpu", dtype)


def install() -> None:
    torch.set_autocast_enabled = set_autocast_enabled
    torch.set_autocast_dtype = set_autocast_dtype

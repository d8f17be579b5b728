"""How long an operator takes. It is described here, and timed by podsim's kernel model."""

import functools
import math
from collections.abc import Callable
from typing import NamedTuple

import torch

from podsim.torch_ranks.rank.host import host
from podsim.torch_ranks.rank.operators import Launch

PRECISIONS = {
    torch.bfloat16: "bf16",
    torch.float16: "f16",
    torch.float64: "f64",
    torch.float8_e4m3fn: "f8",
    torch.float8_e5m2: "f8",
    torch.int8: "s8",
}
ROWWISE = (
    "_softmax _log_softmax _safe_softmax _softmax_backward_data _log_softmax_backward_data "
    "native_layer_norm native_layer_norm_backward"
)
# These read no more of their first tensor than they return.
LOOKUPS = "embedding index index_select gather take nll_loss_forward"
# These do not read their first tensor.
OVERWRITES = (
    "copy_ fill_ zero_ _foreach_zero_ _foreach_copy_ normal_ uniform_ bernoulli_ zeros_like "
    "ones_like full_like rand_like randn_like new_zeros new_ones new_full"
)


# The position of `is_causal` among the arguments.
CAUSAL_FLAGS = {
    "_scaled_dot_product_flash_attention": 4,
    "_scaled_dot_product_flash_attention_backward": 11,
    "_scaled_dot_product_efficient_attention": 6,
    "_scaled_dot_product_efficient_attention_backward": 11,
    "_scaled_dot_product_flash_attention_for_cpu": 4,
    "_scaled_dot_product_flash_attention_for_cpu_backward": 7,
}


class Work(NamedTuple):
    family: str = "other"
    precision: str = "f32"
    flops: float = 0
    size: int = 0
    extents: tuple[int, int, int] = (0, 0, 0)
    is_causal: bool = False


def size_of(tensor: torch.Tensor) -> int:
    """An expanded tensor's elements are read once."""
    if tensor.is_contiguous():
        return int(tensor.nbytes)
    return int(
        math.prod(
            extent for extent, stride in zip(tensor.shape, tensor.stride(), strict=True) if stride
        )
        * tensor.itemsize
    )


def traffic(launch: Launch, outputs: list[torch.Tensor]) -> int:
    return sum(map(size_of, launch.tensors)) + sum(map(size_of, outputs))


def precision_of(tensor: torch.Tensor, allows_tf32: bool = False) -> str:
    return PRECISIONS.get(tensor.dtype, "tf32" if allows_tf32 else "f32")


def product(first: int) -> Callable[[Launch, list[torch.Tensor]], Work]:
    """`first` is the position of the left operand."""

    def describe(launch: Launch, outputs: list[torch.Tensor]) -> Work:
        left, right = launch.args[first : first + 2]
        m, k = left.shape[-2:]
        n = right.shape[-1]
        precision = precision_of(left, torch.backends.cuda.matmul.fp32_precision == "tf32")
        return Work(
            "product", precision, 2.0 * left.numel() * n, traffic(launch, outputs), (m, n, k)
        )

    return describe


def convolution(launch: Launch, outputs: list[torch.Tensor]) -> Work:
    """As the product that it is: each place of the image is a row, and each filter a column."""
    if launch.operator.name == "convolution":
        source, weight, result = launch.args[0], launch.args[1], outputs[0]
        is_transposed, passes = launch.args[6], 1
    else:
        result, source, weight = launch.args[:3]
        is_transposed, passes = launch.args[7], sum(launch.args[10][:2])
    image = source if is_transposed else result
    n = weight.shape[0]
    m = image.numel() // max(n, 1)
    k = weight.numel() // max(n, 1)
    precision = precision_of(weight, torch.backends.cudnn.conv.fp32_precision != "ieee")
    return Work("product", precision, 2.0 * passes * m * n * k, traffic(launch, outputs), (m, n, k))


def attention(launch: Launch, outputs: list[torch.Tensor]) -> Work:
    """Going forward there are two products as large as that of the scores, and going back five."""
    is_backward = launch.operator.name.endswith("backward")
    query, key = launch.args[1:3] if is_backward else launch.args[:2]
    flag = CAUSAL_FLAGS[launch.operator.name]
    is_causal = len(launch.args) > flag and launch.args[flag]
    queries, head_dim = query.shape[-2:]
    keys = key.shape[-2]
    flops = 2.0 * (5 if is_backward else 2) * query.numel() * keys * (0.5 if is_causal else 1)
    return Work(
        "attention",
        precision_of(query),
        flops,
        traffic(launch, outputs),
        (queries, keys, head_dim),
        is_causal,
    )


def rowwise(launch: Launch, outputs: list[torch.Tensor]) -> Work:
    first = launch.tensors[0]
    rows = math.prod(first.shape[:-1])
    return Work("rowwise", precision_of(first), 0, traffic(launch, outputs), (rows, 0, 0))


def lookup(launch: Launch, outputs: list[torch.Tensor]) -> Work:
    return Work(size=sum(map(size_of, launch.tensors[1:])) + 2 * sum(map(size_of, outputs)))


def overwrite(launch: Launch, outputs: list[torch.Tensor]) -> Work:
    unread = launch.writes or launch.tensors[:1]
    return Work(size=traffic(launch, outputs) - sum(map(size_of, unread)))


def elementwise(launch: Launch, outputs: list[torch.Tensor]) -> Work:
    unread = sum(map(size_of, launch.writes)) if launch.operator.has_out_arguments else 0
    return Work(size=traffic(launch, outputs) - unread)


DESCRIPTIONS: dict[str, Callable[[Launch, list[torch.Tensor]], Work]] = {
    **dict.fromkeys(("mm", "bmm", "_scaled_mm", "_int_mm"), product(0)),
    **dict.fromkeys(
        ("addmm", "addmm_", "baddbmm", "baddbmm_", "addbmm", "_addmm_activation"), product(1)
    ),
    **dict.fromkeys(("convolution", "convolution_backward"), convolution),
    **dict.fromkeys(CAUSAL_FLAGS, attention),
    **dict.fromkeys(ROWWISE.split(), rowwise),
    **dict.fromkeys(LOOKUPS.split(), lookup),
    **dict.fromkeys(OVERWRITES.split(), overwrite),
}


@functools.lru_cache(maxsize=1 << 16)
def time_of_work(work: Work) -> int:
    return host.cluster.kernel_time(host.identity.device_id, *work)


def time_of(launch: Launch, outputs: list[torch.Tensor]) -> int:
    """`outputs` are all that it makes or writes."""
    return time_of_work(DESCRIPTIONS.get(launch.operator.name, elementwise)(launch, outputs))

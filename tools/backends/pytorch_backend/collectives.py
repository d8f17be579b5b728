"""The step `collective`, on real gloo. Each group of the step is a world of its own."""

import functools
from collections.abc import Callable

import torch
import torch.distributed as dist
from common.answers import Json, Unsupported, reject_faults
from torch import Tensor

from pytorch_backend.tensors import from_tensor, to_tensor
from pytorch_backend.world import device_count, on_ranks

REDUCTIONS = {"sum": "SUM", "prod": "PRODUCT", "min": "MIN", "max": "MAX", "avg": "AVG"}


def reduction_of(step: Json) -> dist.ReduceOp:
    return getattr(dist.ReduceOp, REDUCTIONS[step.get("reduce", "sum")])


def dimension_of(step: Json, key: str, tensor: Tensor) -> int:
    dimension = int(step.get(key, 0))
    if not 0 <= dimension < tensor.dim():
        raise ValueError("the tensor has no such dimension")
    return dimension


def pieces_of(tensor: Tensor, dimension: int) -> list[Tensor]:
    if tensor.shape[dimension] % dist.get_world_size() != 0:
        raise ValueError("the pieces would differ in size")
    return [piece.contiguous() for piece in tensor.tensor_split(dist.get_world_size(), dimension)]


def blanks(like: Tensor) -> list[Tensor]:
    return [torch.empty_like(like) for _ in range(dist.get_world_size())]


def all_reduce(step: Json, tensor: Tensor, _root: int) -> Tensor:
    dist.all_reduce(tensor, reduction_of(step))
    return tensor


def reduce(step: Json, tensor: Tensor, root: int) -> Tensor | None:
    dist.reduce(tensor, root, reduction_of(step))
    return tensor if dist.get_rank() == root else None


def broadcast(_step: Json, tensor: Tensor, root: int) -> Tensor:
    dist.broadcast(tensor, root)
    return tensor


def all_gather(step: Json, tensor: Tensor, _root: int) -> Tensor:
    dist.all_gather(pieces := blanks(tensor), tensor)
    return torch.cat(pieces, dimension_of(step, "dimension", tensor))


def gather(step: Json, tensor: Tensor, root: int) -> Tensor | None:
    pieces = blanks(tensor) if dist.get_rank() == root else None
    dist.gather(tensor, pieces, root)
    return None if pieces is None else torch.cat(pieces, dimension_of(step, "dimension", tensor))


def scatter(step: Json, tensor: Tensor, root: int) -> Tensor:
    pieces = pieces_of(tensor, dimension_of(step, "dimension", tensor))
    dist.scatter(
        output := torch.empty_like(pieces[0]), pieces if dist.get_rank() == root else None, root
    )
    return output


def reduce_scatter(step: Json, tensor: Tensor, _root: int) -> Tensor:
    pieces = pieces_of(tensor, dimension_of(step, "dimension", tensor))
    dist.reduce_scatter(output := torch.empty_like(pieces[0]), pieces, reduction_of(step))
    return output


def all_to_all(step: Json, tensor: Tensor, _root: int) -> Tensor:
    sent = torch.stack(pieces_of(tensor, dimension_of(step, "split_dimension", tensor)))
    dist.all_to_all_single(received := torch.empty_like(sent), sent)
    return torch.cat(received.unbind(), dimension_of(step, "concat_dimension", tensor))


def collective_permute(step: Json, tensor: Tensor, _root: int) -> Tensor:
    """As in XLA, a device that nobody sends to gets zeros."""
    rank = dist.get_rank()
    output = tensor.clone() if [rank, rank] in step["pairs"] else torch.zeros_like(tensor)
    works = [
        dist.isend(tensor, target) for source, target in step["pairs"] if source == rank != target
    ]
    works += [
        dist.irecv(output, source) for source, target in step["pairs"] if target == rank != source
    ]
    for work in works:
        work.wait()
    return output


CALLS: dict[str, Callable[[Json, Tensor, int], Tensor | None]] = {
    call.__name__: call
    for call in (
        all_reduce,
        reduce,
        broadcast,
        all_gather,
        gather,
        scatter,
        reduce_scatter,
        all_to_all,
        collective_permute,
    )
}


def groups_of(step: Json, count: int) -> list[list[int]]:
    groups = step.get("groups", [list(range(count))])
    if not isinstance(groups, list) or not all(groups) or ("pairs" in step and "groups" in step):
        raise Unsupported("PyTorch takes groups as lists of ranks")
    if sorted(rank for group in groups for rank in group) != list(range(count)):
        raise Unsupported("the groups must hold every rank once")
    if "root" in step and not all(step["root"] in group for group in groups):
        raise Unsupported("the root must be in every group")
    for ends in zip(*step.get("pairs", []), strict=True):
        if len(set(ends)) != len(ends) or not set(ends) <= set(range(count)):
            raise Unsupported("each rank may send once, and receive once")
    return list(groups)


def run_member(step: Json, tensors: list[Tensor], root: int, rank: int) -> Json | None:
    output = CALLS[step["op"]](step, tensors[rank], root)
    return None if output is None else from_tensor(output)


def collective(scenario: Json, step: Json) -> Json:
    reject_faults(scenario)
    count = device_count(scenario)
    tensors = [to_tensor(tensor) for tensor in step.get("inputs", [])]
    if len(tensors) != count or len({(tensor.shape, tensor.dtype) for tensor in tensors}) != 1:
        raise Unsupported("gloo needs 'inputs' of one shape and dtype, and aborts on others")
    if step.get("reduce") in ("min", "max") and any(tensor.isnan().any() for tensor in tensors):
        raise Unsupported(
            "whether gloo's minimum or maximum keeps a NaN depends on the ranks' order"
        )
    outputs: list[Json | None] = [None] * count
    for group in groups_of(step, count):
        root = group.index(step["root"]) if "root" in step else 0
        member = functools.partial(run_member, step, [tensors[rank] for rank in group], root)
        for rank, output in zip(group, on_ranks(len(group), member), strict=True):
            outputs[rank] = output
    return {"outputs": outputs}

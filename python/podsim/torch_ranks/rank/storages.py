"""Resizing, saving and loading storages."""

from typing import Any

import torch

from podsim.torch_ranks.rank import reading
from podsim.torch_ranks.rank.blocks import HOST, Truth, block_of_storage, memory, place
from podsim.torch_ranks.rank.host import host
from podsim.torch_ranks.rank.placeholders import MOST_FLOATS, MOST_INTEGERS, pages
from podsim.torch_ranks.rank.queues import device
from podsim.torch_ranks.rank.values import bytes_of, swap_bytes, tasks, unseen

resize_bytes = torch._C.StorageBase.resize_


def resize(storage: torch.UntypedStorage, size: int) -> torch.UntypedStorage:
    """FSDP frees a parameter so."""
    block = block_of_storage(storage)
    if size == storage.nbytes():
        return storage
    if block.side >= 0:
        memory.charge(storage, size)
    if host.identity.shape_only and (block.truth == Truth.PLACEHOLDER or size > 8 * MOST_INTEGERS):
        # Only storages of one size, or an empty one, can be swapped.
        swap_bytes(storage, torch.UntypedStorage(0))
        swap_bytes(storage, pages.storage(size))
        block.truth = Truth.PLACEHOLDER
    else:
        resize_bytes(storage, size)
    if size == 0:
        block.accesses = []
        block.last_kernel = None
    if block.hidden is not None:
        with unseen():
            tasks.part_from(storage)
    return storage


def tag_for_saving(storage: torch.UntypedStorage) -> str | None:
    """torch.save is about to read its bytes."""
    block = block_of_storage(storage)
    if block.truth == Truth.PLACEHOLDER and storage.nbytes() > 8 * MOST_FLOATS:
        host.refuse("a shape-only job has no values to save")
    with unseen():
        whole = bytes_of(storage)
    reading.wait_until_home(whole, "torch.save")
    return f"cuda:{block.side}" if block.side >= 0 else None


def place_on_loading(storage: torch.UntypedStorage, location: str) -> Any:
    if location != "cpu" and not location.startswith("cuda"):
        return None
    index = torch.device(location).index
    with unseen():
        place(
            bytes_of(storage),
            HOST if location == "cpu" else device.index if index is None else index,
        )
    return storage


def install() -> None:
    torch.UntypedStorage.resize_ = resize
    torch.serialization.register_package(0, tag_for_saving, place_on_loading)

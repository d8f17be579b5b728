"""Values that have not come yet.

A kernel is computed when it is launched, but its input may be the result of a collective that a
peer has not called yet. A GPU's host would run on, and so must this one, or it could hang where a
real job does not. So it waits only briefly, and then puts the kernel off as a *task*, as it does
the sending and receiving of every call's bytes. A task runs once the earlier tasks that use the
same bytes have.

While tasks are to use a block, its bytes live in a hidden storage. The script may then free or
resize its own storage at any time, as it can on a GPU.
"""

import contextlib
import functools
import weakref
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import torch

from podsim.torch_ranks.messages import MILLISECOND, Contents, LegId, Wait
from podsim.torch_ranks.rank.blocks import Block, block_of, block_of_storage, span_of, storage_of
from podsim.torch_ranks.rank.host import at_caller, host

# How long a host waits for a value before it goes on without.
PATIENCE = 10 * MILLISECOND

swap_bytes = torch._C.StorageBase._swap_data_ptr_


@contextlib.contextmanager
def unseen() -> Iterator[None]:
    """For podsim's own work on tensors."""
    with (
        torch._C.DisableTorchFunction(),
        torch._C._DisableTorchDispatch(),
        torch._C._DisableAutocast(),
        torch.inference_mode(),
    ):
        yield


class Task:
    __slots__ = ("blocks", "dependants", "is_done", "is_late", "lacks", "run")

    def __init__(self, run: Callable[[], None]) -> None:
        self.run: Callable[[], None] | None = run
        self.blocks: list[Block] = []
        self.dependants: list[Task] = []
        # How many tasks and results it still waits for.
        self.lacks = 0
        self.is_done = False
        # The host has stopped waiting for it.
        self.is_late = False


@dataclass(slots=True)
class Use:
    task: Task
    start: int
    end: int


def hide(tensor: torch.Tensor) -> torch.Tensor:
    """The same elements, where a task can reach them whatever the script does meanwhile."""
    block = block_of(tensor)
    if block.hidden is None:
        storage = storage_of(tensor)
        block.home = weakref.ref(storage)
        block.hidden = torch.UntypedStorage(storage.nbytes())
        block.hidden.podsim_block = block
        swap_bytes(storage, block.hidden)
    return readable(tensor)


def readable(tensor: torch.Tensor) -> torch.Tensor:
    """The tensor, or if its bytes are hidden, a view of them there."""
    block = block_of(tensor)
    if block.hidden is None:
        return tensor
    view = torch.empty(0, dtype=tensor.dtype)
    view.set_(block.hidden, tensor.storage_offset(), tensor.shape, tensor.stride())
    return view.conj() if tensor.is_conj() else view


def unhide(block: Block) -> None:
    storage = block.home()
    if storage is not None and block_of_storage(storage) is block:
        swap_bytes(storage, block.hidden)
    block.hidden = block.home = None


def bytes_of(storage: torch.UntypedStorage) -> torch.Tensor:
    return torch.empty(0, dtype=torch.uint8).set_(storage)


def blockers_of(reads: Sequence[torch.Tensor], writes: Sequence[torch.Tensor]) -> list[Task]:
    """The tasks that must run before these tensors can be read and written."""
    blockers: dict[Task, None] = {}
    for tensors, is_write in ((reads, False), (writes, True)):
        for tensor in tensors:
            block = block_of(tensor)
            if block.hidden is None:
                continue
            start, end = span_of(tensor)
            for use in block.writes + block.reads if is_write else block.writes:
                if max(start, use.start) < min(end, use.end):
                    blockers[use.task] = None
    return list(blockers)


class Tasks:
    def __init__(self) -> None:
        self._awaited: dict[LegId, tuple[Task, list[Contents]]] = {}
        self._ready: deque[Task] = deque()

    def add(
        self,
        run: Callable[[], None],
        reads: Sequence[torch.Tensor],
        writes: Sequence[torch.Tensor],
        lacks: int = 0,
    ) -> Task:
        """`reads` and `writes` must be hidden."""
        task = Task(run)
        task.lacks = lacks
        for blocker in blockers_of(reads, writes):
            blocker.dependants.append(task)
            task.lacks += 1
            task.is_late |= blocker.is_late
        for tensor in reads:
            task.blocks.append(block_of(tensor))
            task.blocks[-1].reads.append(Use(task, *span_of(tensor)))
        for tensor in writes:
            block = block_of(tensor)
            start, end = span_of(tensor)
            # Whoever comes later waits for this task, and so for those.
            for uses in (block.reads, block.writes):
                uses[:] = [
                    use
                    for use in uses
                    if use.start < start or use.end > end or use.start == use.end
                ]
            block.writes.append(Use(task, start, end))
            task.blocks.append(block)
        if task.lacks == 0:
            self._ready.append(task)
            self._run_ready()
        return task

    def defer(
        self, run: Callable[[], None], reads: Sequence[torch.Tensor], writes: Sequence[torch.Tensor]
    ) -> None:
        """For work that peers may be waiting for. It is done even while the host waits."""

        def run_and_count() -> None:
            host.deferred_kernels -= 1
            run()

        host.deferred_kernels += 1
        self.add(run_and_count, reads, writes)

    def await_result(
        self, leg: LegId, store: Callable[[Contents], None], writes: Sequence[torch.Tensor]
    ) -> None:
        inbox: list[Contents] = []
        self._awaited[leg] = self.add(lambda: store(inbox[0]), [], writes, lacks=1), inbox

    def take_results(self, results: list[tuple[LegId, Contents]]) -> None:
        if not results:
            return
        for leg, contents in results:
            # A call that has failed is no longer awaited.
            if leg in self._awaited:
                task, inbox = self._awaited.pop(leg)
                inbox.append(contents)
                self._release(task)
        with unseen():
            self._run_ready()

    def _release(self, task: Task) -> None:
        task.lacks -= 1
        if task.lacks == 0:
            self._ready.append(task)

    def _run_ready(self) -> None:
        while self._ready:
            task = self._ready.popleft()
            assert task.run is not None
            task.run()
            task.run = None
            task.is_done = True
            for block in task.blocks:
                for uses in (block.reads, block.writes):
                    uses[:] = [use for use in uses if use.task is not task]
                if block.hidden is not None and not block.reads and not block.writes:
                    unhide(block)
            for dependant in task.dependants:
                self._release(dependant)

    def wait_briefly(self, blockers: list[Task]) -> bool:
        """Gives whether they have run."""
        if not any(task.is_late for task in blockers):
            wait = Wait("waits for a value", timeout=PATIENCE, is_optional=True)
            host.wait(wait, lambda: all(task.is_done for task in blockers))
        for task in blockers:
            task.is_late = True
        return all(task.is_done for task in blockers)

    def wait(self, blockers: list[Task], call: str) -> None:
        if blockers:
            host.wait(
                Wait(f"waits in {call}{at_caller()}"),
                lambda: all(task.is_done for task in blockers),
            )

    def part_from(self, storage: torch.UntypedStorage) -> None:
        """The storage has been resized while its bytes were hidden. The tasks keep the old ones."""
        old = block_of_storage(storage)
        storage.podsim_block = Block(old.side, old.truth)
        kept = min(storage.nbytes(), old.hidden.nbytes())
        if kept > 0:
            source = bytes_of(old.hidden)[:kept]
            target = hide(bytes_of(storage)[:kept])
            self.defer(functools.partial(target.copy_, source), [source], [target])


tasks = Tasks()

"""The order of a device's work.

A *queue* is what CUDA calls a stream: each op on it comes after the last. A *mark* is a point on a
queue, for which another queue or the host can wait. Each also knows, for every queue, the
last op that is sure to have ended by then, so that an op that nobody has waited for can be told.
"""

import functools
from collections.abc import Mapping
from dataclasses import dataclass, field

from podsim.torch_ranks.messages import MICROSECOND, SECOND, Op, Resume, Wait
from podsim.torch_ranks.rank.host import at_caller, host

# CUDA holds up a host that is too far ahead of its device.
LAUNCHES_IN_FLIGHT = 2048


@dataclass(frozen=True, slots=True)
class Mark:
    ops: frozenset[int] = frozenset()
    ended: Mapping["Queue", int] = field(default_factory=dict)

    def joined(self, other: "Mark") -> "Mark":
        later = {queue: op for queue, op in other.ended.items() if op > self.ended.get(queue, -1)}
        return Mark(self.ops | other.ops, {**self.ended, **later} if later else self.ended)


class Queue:
    def __init__(self, name: str) -> None:
        self.name = name
        self.tail = Mark()
        # The last of its ops that the host knows to have ended.
        self.known_end = -1
        # Kernels in a row become one op, while nothing else refers to it.
        self._open_kernel: Op | None = None
        self._open_number = -1

    @functools.cached_property
    def for_callbacks(self) -> "Queue":
        """Of the futures of this queue's calls."""
        return Queue("callbacks")

    def mark(self) -> Mark:
        self._open_kernel = None
        return self.tail

    def follow(self, mark: Mark) -> None:
        if not mark.ops <= self.tail.ops:
            self.tail = self.mark().joined(mark)

    def append(self, op: Op, is_on_hosts: bool = False) -> int:
        if not is_on_hosts:
            if host.device_loss:
                host.raise_device_loss()
            device.used_queues[self] = None
        op.after = sorted(self.mark().ops)
        op.stream = self.name
        number = host.issue(op)
        # What the host knows need not be carried on, and scripts may make streams without end.
        ended = {queue: op for queue, op in self.tail.ended.items() if op > queue.known_end}
        self.tail = Mark(frozenset((number,)), ended | {self: number})
        return number

    def launch(self, name: str, time: int) -> int:
        """Gives the number of the op that the kernel is part of."""
        if self._open_kernel is not None and self._open_number >= host.first_unsent:
            self._open_kernel.time += time
        else:
            kernel = Op("kernel", name, time=time)
            self._open_number = self.append(kernel)
            self._open_kernel = None if host.identity.names_kernels else kernel
        number = self._open_number
        device.count_launch(self)
        return number

    def is_after(self, queue: "Queue", call: int) -> bool:
        return call <= queue.known_end or call <= self.tail.ended.get(queue, -1)


class Device:
    def __init__(self) -> None:
        self.default_queue = Queue("default stream")
        self.queue = self.default_queue
        # As torch.cuda.current_device.
        self.index = 0
        # A device mesh chooses the GPU if the script has not used one yet.
        self.is_initialized = False
        # Since the host last waited for the whole device.
        self.used_queues: dict[Queue, None] = {}
        self._launches = 0
        self._old_mark = Mark()
        self._polls = 0

    def count_launch(self, queue: Queue) -> None:
        self._launches += 1
        if self._launches % LAUNCHES_IN_FLIGHT == 0:
            old_ops = sorted(self._old_mark.ops)
            self._old_mark = queue.mark()
            host.wait(
                Wait("waits for room in CUDA's queue", old_ops, uses_device=True, is_optional=True)
            )

    def wait_for(
        self, mark: Mark, call: str, timeout: int | None = None, uses_device: bool = True
    ) -> Resume:
        """Blocks the host. `call` is what the script called, such as ".item()"."""
        wait = Wait(f"waits in {call}{at_caller()}", sorted(mark.ops), uses_device, timeout)
        resume = host.wait(wait)
        if resume.outcome == "done":
            for queue, number in mark.ended.items():
                queue.known_end = max(queue.known_end, number)
        return resume

    def poll(self, mark: Mark, call: str, uses_device: bool = True) -> Resume:
        """Each poll in a row takes longer, so that a loop of them ends soon."""
        patience = min(MICROSECOND << (self._polls // 4), SECOND)
        resume = self.wait_for(mark, call, patience, uses_device)
        self._polls = min(self._polls + 1, 100) if resume.outcome == "timeout" else 0
        return resume

    def whole_mark(self) -> Mark:
        mark = Mark()
        for queue in self.used_queues:
            mark = mark.joined(queue.mark())
        return mark

    def synchronize(self, call: str) -> None:
        self.wait_for(self.whole_mark(), call)
        self.used_queues.clear()


device = Device()

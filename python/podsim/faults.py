"""Things that go wrong during a run."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, TypeAlias

# An id, or a name such as "TPU:3" or "/task:1".
DeviceRef: TypeAlias = int | str
# Nanoseconds, or text such as "2ms".
Time: TypeAlias = int | float | str


class Fault(Mapping[str, Any]):
    """A fault, with the keys that it has in a scenario: `Fault.kill(3).at("2ms")`.

    It starts at once and lasts for good, unless `at` and `lasting` say otherwise.
    """

    def __init__(self, **keys: Any) -> None:
        self._keys = keys

    @classmethod
    def kill(cls, device: DeviceRef) -> "Fault":
        """The device dies."""
        return cls(kill=device)

    @classmethod
    def kill_host(cls, host: DeviceRef) -> "Fault":
        """Every device of that host, or of that device's host, dies."""
        return cls(kill_host=host)

    @classmethod
    def slow(cls, device: DeviceRef, factor: float) -> "Fault":
        """Its kernels take `factor` times as long."""
        return cls(slow=device, factor=factor)

    @classmethod
    def cut(cls, first: DeviceRef, second: DeviceRef) -> "Fault":
        """The link between them fails, and transfers go round it."""
        return cls(cut=[first, second])

    @classmethod
    def degrade(cls, first: DeviceRef, second: DeviceRef, factor: float) -> "Fault":
        """Divides the bandwidth between them."""
        return cls(degrade=[first, second], factor=factor)

    @classmethod
    def partition(cls, side: Sequence[DeviceRef]) -> "Fault":
        """Cuts these devices off from the rest."""
        return cls(partition=list(side))

    @classmethod
    def fail_allocation(cls, device: DeviceRef, nth: int = 1) -> "Fault":
        """That allocation of the device runs out of memory."""
        return cls(fail_allocation=device, nth=nth)

    @classmethod
    def fail_copy(cls, device: DeviceRef, nth: int = 1) -> "Fault":
        """That copy or send of the device fails."""
        return cls(fail_copy=device, nth=nth)

    @classmethod
    def flip_bit(cls, sender: DeviceRef, nth: int = 1, bit: int = 0) -> "Fault":
        """A bit flips in that transfer from the device."""
        return cls(flip_bit=sender, nth=nth, bit=bit)

    def at(self, time: Time) -> "Fault":
        """The same fault, starting at that virtual time."""
        return Fault(**self._keys | {"at": time})

    def at_step(self, step: int) -> "Fault":
        """The same fault, timed from that turn of an outermost `repeat`."""
        return Fault(**self._keys | {"at_step": step})

    def lasting(self, time: Time) -> "Fault":
        """The same fault, ending after so long."""
        return Fault(**self._keys | {"for": time})

    def optional(self) -> "Fault":
        """The same fault, but it is no failure if it never fires."""
        return Fault(**self._keys | {"optional": True})

    def __getitem__(self, key: str) -> Any:
        return self._keys[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self._keys)

    def __len__(self) -> int:
        return len(self._keys)

    def __repr__(self) -> str:
        return f"Fault({self._keys})"

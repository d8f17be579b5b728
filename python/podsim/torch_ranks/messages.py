"""What the coordinator and the ranks tell each other. Times are in picoseconds.

Line, Leg, Op and Wait mirror the structs in fakes/ranks, which explain their fields.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Any, Literal, TypeAlias

MICROSECOND = 10**6
MILLISECOND = 10**9
SECOND = 10**12
# The clock counts to about 106 days.
LONGEST_WAIT = 30 * 86400 * SECOND

Outcome: TypeAlias = Literal["done", "timeout", "call_failed", "device_lost"]
# The number of an op, and of one of its legs.
LegId: TypeAlias = tuple[int, int]


def picoseconds(time: timedelta | float) -> int:
    """Of a timedelta, or of seconds."""
    seconds = time.total_seconds() if isinstance(time, timedelta) else time
    return round(min(seconds * SECOND, LONGEST_WAIT))


@dataclass(frozen=True)
class Line:
    name: str
    members: tuple[int, ...]
    # Tells it from other lines of the same name and members. It starts with how often the default
    # group has been made, and with PyTorch's name for its group.
    key: tuple[object, ...]
    is_for_messages: bool = False
    is_on_hosts: bool = False

    @property
    def is_of_pair(self) -> bool:
        """It carries messages, or sets up a communicator for them."""
        return self.is_for_messages or self.key[-1] == "pair"


@dataclass(slots=True)
class Leg:
    line: Line
    text: str
    signature: str = ""
    # A message has none.
    op: str = "barrier"
    # As torch.distributed.ReduceOp names it.
    reduction: str = "SUM"
    root: int | None = None
    # As PyTorch names it.
    dtype: str = "uint8"
    size: int = 0
    send_sizes: Sequence[int] = ()
    recv_sizes: Sequence[int] = ()

    @property
    def carries_values(self) -> bool:
        return self.signature != "barrier"

    @property
    def reduce(self) -> str:
        """podsim's name. The bitwise reductions take as long as a sum."""
        names = {"PRODUCT": "prod", "MIN": "min", "MAX": "max", "AVG": "avg"}
        return names.get(self.reduction, "sum")


@dataclass(slots=True)
class Op:
    kind: Literal["kernel", "pause", "call", "copy_in", "copy_out"]
    name: str
    after: Sequence[int] = ()
    stream: str = ""
    place: str = ""
    time: int = 0
    size: int = 0
    step: int | None = None
    legs: Sequence[Leg] = ()
    timeout: int | None = None
    is_timeout_fatal: bool = False


@dataclass(slots=True)
class Wait:
    text: str
    ops: Sequence[int] = ()
    uses_device: bool = False
    timeout: int | None = None
    is_timeout_default: bool = False
    is_optional: bool = False
    # It lasts until the rank says that it has the values that it needs.
    needs_values: bool = False
    # It lasts until this store has these keys.
    store: str = ""
    keys: Sequence[str] = ()


@dataclass(slots=True)
class Contents:
    """What a leg brings to its meeting, or takes from it."""

    # None for a placeholder.
    data: bytes | None
    # It rests on a placeholder, or on a rank that is not traced.
    is_guess: bool = False


@dataclass(slots=True)
class Payload:
    leg: LegId
    contents: Contents
    wants_result: bool


@dataclass(slots=True)
class StoreCall:
    """Of a method of stores.Store. It does not end the rank's turn."""

    store: str
    method: str
    arguments: tuple[Any, ...]


@dataclass(slots=True)
class Served:
    """The answer to a Delivery."""

    has_values: bool


@dataclass(slots=True)
class Spawn:
    """The rank only launches the real ranks. It is sent a socket for each."""

    count: int


@dataclass(slots=True)
class Leave:
    # The "error" of a report, if it failed.
    error: dict[str, Any] | None = None
    # The whole job stops, and is not restarted.
    is_refusal: bool = False
    # What its function returned, pickled.
    value: bytes | None = None


@dataclass(slots=True)
class Request:
    """All that a rank has done since it last spoke."""

    action: Wait | StoreCall | Served | Spawn | Leave
    ops: list[Op]
    payloads: list[Payload]
    notes: list[str]
    peak_memory: int
    # It has put off work until values come.
    is_behind: bool


@dataclass(slots=True)
class Delivery:
    """Values for a rank that is waiting. No time passes."""

    results: list[tuple[LegId, Contents]]


@dataclass(slots=True)
class Resume:
    """It is the rank's turn."""

    outcome: Outcome
    message: str
    now: int
    results: list[tuple[LegId, Contents]] = field(default_factory=list)
    # When the last of the ops that it waited for ended.
    ended: int = 0


@dataclass(slots=True)
class Terminate:
    """As torchrun's SIGTERM."""


@dataclass(frozen=True)
class Identity:
    rank: int
    world_size: int
    node: int
    local_rank: int
    # The ids of its node's devices, in CUDA's order.
    devices: tuple[int, ...]
    device_name: str
    device_memory: int | None
    compute_capability: str
    seed: int
    attempt: int
    shape_only: bool
    # Each kernel is an op of its own, for a trace.
    names_kernels: bool

    @property
    def device_id(self) -> int:
        return self.devices[self.local_rank]

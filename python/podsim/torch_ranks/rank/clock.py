"""The `time` module tells virtual time. The standard library's own timeouts stay real."""

import sys
import sysconfig
import time
from collections.abc import Callable
from typing import Any

from podsim import places
from podsim.torch_ranks.messages import MICROSECOND, SECOND, Op, Wait, picoseconds
from podsim.torch_ranks.rank.host import at_caller, host

STANDARD_LIBRARY = sysconfig.get_path("stdlib")
# The same for every rank, since it is read before they are forked.
START_OF_JOB = int(time.time()) * SECOND
real_sleep = time.sleep


class Clock:
    """A host's code takes no time, but no two readings are alike: scripts divide by their
    difference.
    """

    last_reading = 0

    @classmethod
    def read(cls) -> int:
        cls.last_reading = max(host.now, cls.last_reading + MICROSECOND)
        return cls.last_reading


def is_virtual() -> bool:
    """For the caller of the function that asks."""
    file = sys._getframe(2).f_code.co_filename
    is_standard = file.startswith(STANDARD_LIBRARY) and "site-packages" not in file
    return host.is_own_thread and not is_standard


def pause(time: int, call: str) -> None:
    op = host.issue(Op("pause", call, place=places.caller(), time=time))
    host.wait(Wait(f"waits in {call}{at_caller()}", [op]))


def sleep(seconds: float) -> None:
    if seconds < 0 or not is_virtual():
        real_sleep(seconds)
    else:
        pause(max(picoseconds(seconds), MICROSECOND), "time.sleep")


def virtual(real: Callable[[], Any], start: int, in_nanoseconds: bool) -> Callable[[], Any]:
    def read() -> Any:
        if not is_virtual():
            return real()
        now = start + Clock.read()
        return now // 1000 if in_nanoseconds else now / SECOND

    return read


def install() -> None:
    replacements: dict[str, Callable[..., Any]] = {"sleep": sleep}
    for name, start in (("time", START_OF_JOB), ("perf_counter", 0), ("monotonic", 0)):
        replacements[name] = virtual(getattr(time, name), start, in_nanoseconds=False)
        replacements[f"{name}_ns"] = virtual(
            getattr(time, f"{name}_ns"), start, in_nanoseconds=True
        )
    real = {name: getattr(time, name) for name in replacements}
    # Modules that PyTorch has imported, such as tqdm, may have taken the functions already.
    for module in list(sys.modules.values()):
        members = getattr(module, "__dict__", {})
        for name in replacements.keys() & members.keys():
            if members[name] is real[name]:
                members[name] = replacements[name]

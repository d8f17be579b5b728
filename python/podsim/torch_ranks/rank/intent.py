"""What the script means by the operator that is being run."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any


class Intent:
    # Where it has asked for the tensor that is being made.
    side: int | None = None
    # Every tensor shows as the CPU tensor that it is, and nothing is timed or counted.
    is_muted = False


@contextlib.contextmanager
def intending(side: int) -> Iterator[None]:
    before, Intent.side = Intent.side, side
    try:
        yield
    finally:
        Intent.side = before


def call_muted(function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    was_muted, Intent.is_muted = Intent.is_muted, True
    try:
        return function(*args, **kwargs)
    finally:
        Intent.is_muted = was_muted

"""What a step answers."""

import json
import os
from collections.abc import Iterator, Mapping
from typing import Any

from podsim import _native, tables
from podsim.errors import BadInput


class Answer(Mapping[str, Any]):
    """The keys that the manual lists for the step, as items or attributes: `answer.time_ns`.

    Tensors are read-only NumPy arrays. It prints as the `podsim` program shows it, and a notebook
    shows it as a table.
    """

    def __init__(self, members: Mapping[str, Any], display: str = "", trace: str = "") -> None:
        self._members = dict(members)
        self._display = display
        self._trace = trace

    def __getitem__(self, key: str) -> Any:
        return self._members[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self._members)

    def __len__(self) -> int:
        return len(self._members)

    def __getattr__(self, key: str) -> Any:
        if key.startswith("_"):
            raise AttributeError(key)
        if key not in self._members:
            raise AttributeError(f"the answer has no {key!r}; it has {', '.join(self._members)}")
        return self._members[key]

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *self._members]

    def __repr__(self) -> str:
        return f"Answer({self._members!r})"

    def __str__(self) -> str:
        return _native.printable(self._display.rstrip("\n")) or repr(self)

    def _repr_html_(self) -> str:
        return tables.members_table(self._members)

    def trace_events(self) -> list[dict[str, Any]]:
        """Chrome trace events, of a step that took virtual time and was given `trace=True`."""
        events: list[dict[str, Any]] = json.loads(self._required_trace())
        return events

    def save_trace(self, path: str | os.PathLike[str]) -> None:
        """Writes those events to a file that Perfetto opens."""
        _native.write_file(path, f'{{"traceEvents":{self._required_trace()}}}\n')

    def _required_trace(self) -> str:
        if not self._trace:
            raise BadInput("this answer has no trace; pass trace=True to a step that takes time")
        return self._trace

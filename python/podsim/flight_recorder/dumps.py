"""Reads dumps. Each is one rank's last calls, as JSON or as a pickle of plain data."""

import io
import json
import math
import pickle
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NoReturn

from podsim import places
from podsim.errors import BadInput

MOST_BYTES = 256 << 20
MOST_RANKS = 1 << 17
MOST_ELEMENTS = 1 << 50
PICKLE_START = b"\x80"
# By the recorder's name: PyTorch's, and the size.
DTYPES = {
    "Float": ("float32", 4),
    "Double": ("float64", 8),
    "Half": ("float16", 2),
    "BFloat16": ("bfloat16", 2),
    "Long": ("int64", 8),
    "Int": ("int32", 4),
    "Short": ("int16", 2),
    "Char": ("int8", 1),
    "Byte": ("uint8", 1),
    "Bool": ("bool", 1),
    "ComplexFloat": ("complex64", 8),
    "ComplexDouble": ("complex128", 16),
}


@dataclass(frozen=True)
class Tensors:
    shapes: tuple[tuple[int, ...], ...]
    dtype: str
    size: int


@dataclass(frozen=True)
class Entry:
    group: str
    # Without the backend, such as "all_reduce" or "send 0->1".
    name: str
    is_on_hosts: bool
    is_message: bool
    # Collectives and messages are numbered apart, from 1. The entries of a batch share a number.
    number: int
    inputs: Tensors
    outputs: Tensors
    has_started: bool
    has_ended: bool
    place: str


@dataclass
class Dump:
    entries: list[Entry] = field(default_factory=list)
    # By group.
    descriptions: dict[str, str] = field(default_factory=dict)
    members: dict[str, tuple[int, ...]] = field(default_factory=dict)
    # The recorder has dropped its oldest entries.
    has_wrapped: bool = False


class PlainUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> NoReturn:
        raise pickle.UnpicklingError(
            f"it names {module}.{name}, and podsim runs no code from a pickle"
        )


def typed(value: Any, kind: type, what: str) -> Any:
    if not isinstance(value, kind):
        raise ValueError(f"{what} is not {'an' if kind is int else 'a'} {kind.__name__}")
    return value


def text_of(value: Any, what: str) -> str:
    return str(typed(value, str, what))[:200].encode(errors="replace").decode()


def tensors_of(entry: dict[str, Any], side: str) -> Tensors:
    shapes = tuple(
        tuple(typed(extent, int, "a size") for extent in shape)
        for shape in entry.get(f"{side}_sizes") or []
    )
    name = text_of((entry.get(f"{side}_dtypes") or ["Byte"])[0], "a dtype")
    dtype, width = DTYPES.get(name, (name.lower(), 1))
    count = sum(map(math.prod, shapes))
    if count > MOST_ELEMENTS or any(extent < 0 for shape in shapes for extent in shape):
        raise ValueError("no tensor has these sizes")
    return Tensors(shapes, dtype, count * width)


def place_of(frames: list[dict[str, Any]]) -> str:
    """The innermost frame of the user's own code."""
    for frame in frames:
        file = typed(frame["filename"], str, "a frame's file")
        if (
            file.endswith(".py")
            and not places.is_library(file)
            and not re.search(r"/lib/python3[.\d]*/", file)
        ):
            name = text_of(file.rpartition("/")[2], "a file")
            return f"{name}:{typed(frame['line'], int, 'a line')}"
    return ""


def entry_of(entry: dict[str, Any]) -> Entry:
    backend, _, name = text_of(entry["profiling_name"], "profiling_name").rpartition(":")
    is_message = bool(entry.get("is_p2p"))
    is_gloo = backend == "gloo"
    return Entry(
        group=text_of(entry["process_group"][0], "process_group"),
        name=name,
        is_on_hosts=is_gloo,
        is_message=is_message,
        number=typed(
            entry["p2p_seq_id" if is_message else "collective_seq_id"], int, "a sequence number"
        ),
        inputs=tensors_of(entry, "input"),
        outputs=tensors_of(entry, "output"),
        has_started=entry["state"] == "started",
        # gloo leaves every state at "scheduled".
        has_ended=entry["state"] == "completed" or (is_gloo and bool(entry.get("retired"))),
        place=place_of(entry.get("frames") or []),
    )


def members_of(config: dict[str, Any]) -> tuple[int, ...]:
    listed = json.loads(config["ranks"]) if isinstance(config["ranks"], str) else config["ranks"]
    members = tuple(typed(rank, int, "a rank") for rank in listed)
    if len(set(members)) != len(members) or not all(0 <= rank < MOST_RANKS for rank in members):
        raise ValueError(f"a group's ranks must differ, and be from 0 to {MOST_RANKS - 1}")
    return members


def dump_of(contents: Any, path: Path) -> Dump:
    if not isinstance(contents, dict) or not contents.keys() & {"entries", "pg_config"}:
        raise BadInput(
            f"{path}: this is no Flight Recorder dump, which has 'entries' and 'pg_config'"
        )
    dump = Dump()
    where = "pg_config"
    try:
        for name, config in contents.get("pg_config", {}).items():
            # gloo gives no names.
            if name and (members := members_of(config)):
                dump.members[text_of(name, "a group's name")] = members
        for index, entry in enumerate(contents.get("entries", [])):
            where = f"entries[{index}]"
            dump.entries.append(entry_of(entry))
            dump.descriptions[dump.entries[-1].group] = text_of(
                entry["process_group"][1], "process_group"
            )
            dump.has_wrapped |= index == 0 and entry.get("record_id", 0) > 0
    except KeyError as error:
        raise BadInput(f"{path}: {where} has no {error}") from None
    except (ValueError, TypeError, IndexError, AttributeError, RecursionError) as error:
        raise BadInput(f"{path}: {where}: {error}") from None
    return dump


def read_dump(path: Path) -> Dump:
    try:
        with path.open("rb") as file:
            data = file.read(MOST_BYTES + 1)
    except OSError as error:
        raise BadInput(f"cannot read {path}: {error.strerror}") from None
    if len(data) > MOST_BYTES:
        raise BadInput(f"{path}: a dump may have at most {MOST_BYTES >> 20} MiB")
    is_pickle = data.startswith(PICKLE_START)
    try:
        contents = PlainUnpickler(io.BytesIO(data)).load() if is_pickle else json.loads(data)
    except Exception as error:  # A broken pickle raises errors of any kind.
        raise BadInput(
            f"{path}: cannot be read as {'a pickle' if is_pickle else 'JSON'}: {error}"
        ) from None
    return dump_of(contents, path)


def read_dumps(paths: list[Path]) -> dict[int, Dump]:
    """By rank. A dump does not say whose it is, so that is the last number in its file's name."""
    files: dict[int, Path] = {}
    for path in paths:
        numbers = re.findall(r"[0-9]+", path.name)
        if not numbers or int(numbers[-1]) >= MOST_RANKS:
            raise BadInput(
                f"{path}: the last number in a dump's name must be its rank, as in trace_3"
            )
        rank = int(numbers[-1])
        if files.setdefault(rank, path) != path:
            raise BadInput(f"{files[rank]} and {path} are both of rank {rank}")
    return {rank: read_dump(files[rank]) for rank in sorted(files)}

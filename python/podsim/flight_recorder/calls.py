"""Finds the calls that were open when the dumps were written.

A group's members number its collectives alike, so the dumps line up by number however much of its
past each has lost. A group is open from the first collective on which its members differ, which
some have not ended, or which some have not made. Messages are not numbered alike, so only those
that have not ended are open.
"""

import re
from dataclasses import dataclass
from itertools import groupby

from podsim.errors import BadInput, unsupported
from podsim.flight_recorder.dumps import Dump, Entry
from podsim.torch_ranks.messages import Leg, Line
from podsim.torch_ranks.names import name_group

# By a pattern of the recorder's names. The first that matches counts.
COLLECTIVES = {
    "barrier|split|new_window": "barrier",
    "reduce_?scatter": "reduce_scatter",
    "all_?reduce": "all_reduce",
    "all_?gather": "all_gather",
    "all_?to_?all": "all_to_all",
    "broadcast": "broadcast",
    "reduce": "reduce",
    "gather": "gather",
    "scatter": "scatter",
}
# It closes a batch, and has the state of the whole.
BATCH_END = "coalesced"
DEFAULT_GROUP = "default_pg"


@dataclass(frozen=True)
class Call:
    """One entry, or the entries of a batch."""

    entries: tuple[Entry, ...]

    @property
    def first(self) -> Entry:
        return self.entries[0]

    @property
    def has_ended(self) -> bool:
        return self.entries[-1].has_ended

    @property
    def has_started(self) -> bool:
        return self.entries[-1].has_started


def calls_of(dump: Dump) -> list[Call]:
    batches = groupby(dump.entries, lambda entry: (entry.group, entry.is_message, entry.number))
    calls = [Call(tuple(entries)) for _, entries in batches]
    # The rest of such a batch has been dropped.
    return [call for call in calls if call.first.name != BATCH_END]


def lines_of(dumps: dict[int, Dump], world_size: int) -> dict[str, Line]:
    """Where no dump lists a group's members, they are the ranks whose dumps have its calls."""
    listed = {group: members for dump in dumps.values() for group, members in dump.members.items()}
    descriptions = {
        group: text for dump in dumps.values() for group, text in dump.descriptions.items()
    }
    on_hosts = {
        entry.group for dump in dumps.values() for entry in dump.entries if entry.is_on_hosts
    }
    lines = {}
    for group, description in sorted(descriptions.items()):
        callers = tuple(rank for rank, dump in dumps.items() if group in dump.descriptions)
        members = listed.get(
            group, tuple(range(world_size)) if description == DEFAULT_GROUP else callers
        )
        if strangers := set(callers) - set(members):
            raise BadInput(
                f"the dump of rank {min(strangers)} has calls of group {group}, but that rank is "
                "no member. Check the numbers in the files' names"
            )
        lines[group] = Line(
            name_group(group, description, members),
            members,
            (group,),
            is_on_hosts=group in on_hosts,
        )
    return lines


def message_leg(entry: Entry, line: Line, rank: int) -> Leg:
    found = re.fullmatch(r"(send|recv) (\d{1,9})(?:->|<-)(\d{1,9})", entry.name)
    if found is None or int(found[3]) >= len(line.members) or line.members[int(found[3])] == rank:
        raise unsupported(f"rank {rank} has a call {entry.name!r}, whose peer podsim cannot tell")
    peer = line.members[int(found[3])]
    is_send = found[1] == "send"
    tensors = entry.inputs if entry.inputs.shapes else entry.outputs
    what = f"{tensors.dtype}{list(tensors.shapes[0]) if tensors.shapes else ''}"
    text = f"send of {what} to rank {peer}" if is_send else f"recv of {what} from rank {peer}"
    ends = (rank, peer) if is_send else (peer, rank)
    return Leg(
        Line(line.name, ends, line.key, True, line.is_on_hosts),
        text,
        dtype=tensors.dtype,
        size=tensors.size,
    )


def collective_leg(entry: Entry, line: Line) -> Leg:
    """A dump has neither a call's root nor its reduction, nor what an all-to-all sends to whom."""
    op = next(
        (
            op
            for pattern, op in COLLECTIVES.items()
            if re.search(pattern, entry.name, re.IGNORECASE)
        ),
        None,
    )
    if op is None:
        raise unsupported(f"podsim does not know the call {entry.name!r}")
    if op == "barrier":
        return Leg(line, f"barrier (call {entry.number})", signature="barrier")
    # Only the root has the other side of these.
    tensors = entry.outputs if op == "scatter" else entry.inputs
    size = tensors.size * (len(line.members) if op in ("all_gather", "gather", "scatter") else 1)
    shapes = ", ".join(str(list(shape)) for shape in tensors.shapes[:3])
    text = f"{op} of {tensors.dtype}{shapes} (call {entry.number})"
    return Leg(
        line,
        text,
        f"{op} {tensors.dtype}",
        op,
        dtype=tensors.dtype,
        size=0 if op == "all_to_all" else size,
    )


def legs_of(call: Call, line: Line, rank: int) -> list[Leg]:
    if not call.first.is_message:
        return [collective_leg(call.first, line)]
    is_own = re.compile(r"(\d+)(->|<-)\1$").search
    return [
        message_leg(entry, line, rank)
        for entry in call.entries
        if entry.name != BATCH_END and not is_own(entry.name.partition(" ")[2])
    ]


def first_open_number(
    line: Line, made: dict[int, dict[int, Call]], dumps: dict[int, Dump]
) -> int | None:
    """`made` has the group's collectives, by rank and number."""
    numbers = [
        number for calls in made.values() for number, call in calls.items() if not call.has_ended
    ]
    lasts = [
        max(calls, default=0)
        for rank, calls in made.items()
        if calls or not dumps[rank].has_wrapped
    ]
    if min(lasts, default=0) < max(lasts, default=0):
        numbers.append(min(lasts) + 1)
    forms: dict[int, set[tuple[str, int]]] = {}
    for calls in made.values():
        for number, call in calls.items():
            leg = collective_leg(call.first, line)
            forms.setdefault(number, set()).add((leg.signature, leg.size))
    numbers += [number for number, seen in forms.items() if len(seen) > 1]
    known = [number for number in forms if numbers and number >= min(numbers)]
    return min(known, default=None)


def open_calls(dumps: dict[int, Dump], lines: dict[str, Line]) -> dict[int, list[Call]]:
    """By rank, in the order made."""
    calls = {rank: calls_of(dump) for rank, dump in dumps.items()}
    made: dict[str, dict[int, dict[int, Call]]] = {
        group: {rank: {} for rank in line.members if rank in dumps} for group, line in lines.items()
    }
    for rank, own in calls.items():
        for call in own:
            if not call.first.is_message:
                made[call.first.group][rank][call.first.number] = call
    starts = {group: first_open_number(line, made[group], dumps) for group, line in lines.items()}
    opened: dict[int, list[Call]] = {rank: [] for rank in dumps}
    for group, start in starts.items():
        # A rank whose dump starts later is taken to have made the calls that the others did.
        known = {
            number: call
            for own in made[group].values()
            for number, call in own.items()
            if start is not None and number >= start
        }
        for rank, own_calls in made[group].items():
            opened[rank] += [
                known[number] for number in sorted(known) if number < min(own_calls, default=0)
            ]

    def is_open(call: Call) -> bool:
        start = starts[call.first.group]
        return (
            not call.has_ended
            if call.first.is_message
            else start is not None and call.first.number >= start
        )

    return {rank: opened[rank] + list(filter(is_open, own)) for rank, own in calls.items()}

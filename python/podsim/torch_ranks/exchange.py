"""Carries values between ranks.

Values travel apart from time: a meeting's results are ready once every live member has brought its
bytes, which may be long before the meeting ends on the cluster. A rank that is not traced is taken
to bring what the first live member did, and results that rest on that are guesses.
"""

from collections import defaultdict
from dataclasses import dataclass, field

from podsim.torch_ranks.combine import results_of
from podsim.torch_ranks.messages import Contents, Leg, LegId, Payload


@dataclass
class Meeting:
    # By rank.
    legs: dict[int, Leg] = field(default_factory=dict)
    brought: dict[int, Contents] = field(default_factory=dict)
    unanswered: dict[int, LegId] = field(default_factory=dict)

    def is_agreed(self) -> bool:
        """The engine reports a meeting that is not, and its bytes cannot be combined."""
        is_uneven = any(leg.send_sizes for leg in self.legs.values())
        calls = {(leg.signature, 0 if is_uneven else leg.size) for leg in self.legs.values()}
        return len(calls) == 1

    def results(self) -> dict[int, Contents]:
        first = min(self.brought)
        leg = self.legs[first]
        members = leg.line.members
        if leg.line.is_for_messages:
            sources = members[:1]
        elif leg.op in ("broadcast", "scatter") and leg.root is not None:
            sources = (leg.root,)
        else:
            sources = members
        brought = [self.brought.get(rank, self.brought[first]) for rank in members]
        needed = [self.brought[rank] for rank in sources if rank in self.brought]
        if not needed or any(contents.data is None for contents in needed):
            return dict.fromkeys(self.unanswered, Contents(None))
        is_guess = len(needed) < len(sources) or any(contents.is_guess for contents in needed)
        legs = [self.legs.get(rank, leg) for rank in members]
        result = results_of(legs, [contents.data or b"" for contents in brought])
        return {rank: Contents(result(members.index(rank)), is_guess) for rank in self.unanswered}


class Exchange:
    def __init__(self, live: set[int], may_grow: bool) -> None:
        """With `may_grow`, ranks may join `live` later, and then need meetings that are over."""
        self._live = live
        self._may_grow = may_grow
        # By line and number.
        self._meetings: dict[tuple[int, int], Meeting] = defaultdict(Meeting)
        self._expected: dict[tuple[int, LegId], tuple[int, int]] = {}
        # By rank.
        self.results: dict[int, list[tuple[LegId, Contents]]] = defaultdict(list)

    def expect(self, rank: int, leg_id: LegId, leg: Leg, meeting: tuple[int, int]) -> None:
        if leg.carries_values:
            self._expected[rank, leg_id] = meeting
            self._meetings[meeting].legs[rank] = leg

    def post(self, rank: int, payload: Payload) -> None:
        key = self._expected.pop((rank, payload.leg))
        meeting = self._meetings[key]
        meeting.brought[rank] = payload.contents
        if payload.wants_result:
            meeting.unanswered[rank] = payload.leg
        members = meeting.legs[rank].line.members
        live = len(self._live.intersection(members)) if self._may_grow else len(members)
        if len(meeting.brought) < live or not meeting.is_agreed():
            return
        if meeting.unanswered:
            for member, contents in meeting.results().items():
                self.results[member].append((meeting.unanswered.pop(member), contents))
        if live == len(members):
            del self._meetings[key]

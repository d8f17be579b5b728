"""How messages name ranks and groups."""

from collections.abc import Iterable
from itertools import groupby


def name_ranks(ranks: Iterable[int]) -> str:
    """Such as "ranks 0-3, 7"."""
    ordered = sorted(ranks)
    runs = [
        [rank for _, rank in run]
        for _, run in groupby(enumerate(ordered), lambda pair: pair[1] - pair[0])
    ]
    texts = [f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs]
    return ("rank " if len(ordered) == 1 else "ranks ") + ", ".join(texts)


def name_group(name: str, description: str, members: tuple[int, ...]) -> str:
    """`name` and `description` are PyTorch's."""
    if description == "default_pg":
        return "the default group"
    listed = ", ".join(
        map(str, members if len(members) <= 8 else [*members[:3], "...", members[-1]])
    )
    label = f"group {name}" if name.isdigit() else "the group"
    return f"{label if description == 'undefined' else description} [{listed}]"

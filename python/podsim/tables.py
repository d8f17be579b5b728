"""Answers as HTML tables, for notebooks."""

import html
from collections.abc import Mapping, Sequence
from typing import Any

from podsim import _native

MOST_ROWS = 20
MOST_CHARACTERS = 200
SIZE_KEYS = ("bytes", "memory", "capacity", "memory_limit", "bytes_moved")


def text_of(key: str, value: Any) -> str:
    """With a unit, where the key tells it."""
    if type(value) is int and key.endswith("_ns"):
        return _native.format_time(value)
    if type(value) is int and key.endswith(SIZE_KEYS):
        return _native.format_bytes(value)
    text = str(value)
    return text if len(text) <= MOST_CHARACTERS else text[:MOST_CHARACTERS] + "..."


def cell_of(key: str, value: Any) -> str:
    if isinstance(value, Mapping) and value:
        return members_table(value, key)
    if isinstance(value, list) and value and all(isinstance(row, Mapping) for row in value):
        return rows_table(value)
    return html.escape(text_of(key, value))


def table_of(heading: str, rows: Sequence[str], total: int) -> str:
    more = f"<tr><td>and {total - len(rows)} more</td></tr>" if total > len(rows) else ""
    return f"<table>{heading}{''.join(rows)}{more}</table>"


def members_table(members: Mapping[str, Any], outer_key: str = "") -> str:
    """A row for each member.

    Those of a member such as `wait_ns` go by device, and have its unit.
    """
    shown = list(members.items())[: MOST_ROWS if outer_key else None]
    rows = []
    for key, value in shown:
        unit_key = outer_key if key.startswith("/") else key
        rows.append(f"<tr><th>{html.escape(key)}</th><td>{cell_of(unit_key, value)}</td></tr>")
    return table_of("", rows, len(members))


def rows_table(rows: Sequence[Mapping[str, Any]]) -> str:
    """A column for each key."""
    shown = rows[:MOST_ROWS]
    keys = list(dict.fromkeys(key for row in shown for key in row))
    heading = "".join(f"<th>{html.escape(key)}</th>" for key in keys)
    lines = ["".join(f"<td>{cell_of(key, row.get(key, ''))}</td>" for key in keys) for row in shown]
    return table_of(f"<tr>{heading}</tr>", [f"<tr>{line}</tr>" for line in lines], len(rows))

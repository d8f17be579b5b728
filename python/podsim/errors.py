"""The two ways in which podsim says no."""

import json
from collections.abc import Mapping
from typing import Any


class BadInput(ValueError):
    """Something that is no question at all, such as an unknown key or a missing file."""


class Refusal(Exception):
    """A question that the real system would refuse, or a run that failed.

    `code` is a status code such as "UNAVAILABLE", `reason` is podsim's own name for the cause, such
    as "device_lost", and `devices` are the ids of the devices at fault.
    """

    def __init__(self, error: Mapping[str, Any]) -> None:
        super().__init__(error)
        self.error = dict(error)
        self.code: str = error["code"]
        self.reason: str | None = error.get("reason")
        self.devices: list[int] = error.get("devices", [])
        self.message: str = error["message"]

    @classmethod
    def from_answer(cls, text: str) -> "Refusal":
        """From the JSON of a refused step."""
        return cls(json.loads(text)["error"])

    def __str__(self) -> str:
        return f"{self.code}: {self.message}"


def unsupported(message: str) -> Refusal:
    return Refusal({"code": "UNIMPLEMENTED", "reason": "unsupported", "message": message})


def script_failure(message: str) -> dict[str, Any]:
    """The "error" of a report, where the user's own code has failed."""
    return {"code": "UNKNOWN", "reason": "script_failed", "message": message}

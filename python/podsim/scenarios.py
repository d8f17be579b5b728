"""Scenario files."""

import dataclasses
import json
import os
from collections.abc import Mapping
from typing import Any

from podsim import _native, tables
from podsim.answer import Answer
from podsim.tensors import as_json
from podsim.topology import Topology, TopologySource


@dataclasses.dataclass(frozen=True)
class ScenarioResult:
    """`answers` are as `podsim run --json` prints them, and `failures` is empty if it passed."""

    name: str
    passed: bool
    failures: str
    answers: list[Answer]
    # Why the scenario says that it fails. It then passes by failing.
    expected_failure: str | None

    def _repr_html_(self) -> str:
        members = {"name": self.name, "passed": self.passed, "failures": self.failures}
        return tables.members_table(
            members | {f"steps[{i}]": step for i, step in enumerate(self.answers)}
        )


class Scenario:
    """One scenario, or one case of a matrix."""

    def __init__(self, native: _native.Scenario) -> None:
        self._native = native

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> list["Scenario"]:
        """Those of one file. Raises BadInput."""
        return [cls(scenario) for scenario in _native.Scenario.load(path)]

    @classmethod
    def parse(cls, source: str | Mapping[str, Any]) -> list["Scenario"]:
        """From a file's text, or from a dict with its keys. Paths start from the working folder."""
        text = source if isinstance(source, str) else json.dumps(source, default=as_json)
        return [cls(scenario) for scenario in _native.Scenario.parse(text, "")]

    @property
    def name(self) -> str:
        return self._native.name

    @property
    def tags(self) -> list[str]:
        return self._native.tags

    def __repr__(self) -> str:
        return f"Scenario({self.name!r})"

    def run(
        self,
        *,
        seed: int | None = None,
        seeds: int | None = None,
        topology: TopologySource | None = None,
        trace: bool = False,
    ) -> ScenarioResult:
        """The arguments are those of `podsim run`.

        A refused step is a failure, and raises nothing.
        """
        machine = None if topology is None else Topology(topology).text
        result = self._native.run([], seed, seeds, machine, trace, lends_outputs=False)
        answers = [
            Answer(json.loads(step["answer"]), step["display"], step["trace"])
            for step in result["steps"]
        ]
        return ScenarioResult(
            self.name, result["passed"], result["failures"], answers, result["expected_failure"]
        )

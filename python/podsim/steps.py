"""Asks podsim one step, as a scenario of its own."""

import json
from collections.abc import Mapping
from typing import Any

from podsim import _native
from podsim.answer import Answer
from podsim.errors import BadInput, Refusal
from podsim.tensors import Lender, as_json, with_arrays

# These belong to the scenario, and the rest to its step.
SCENARIO_KEYS = ("graph", "functions", "ops", "device_types", "seed")


def lend_tensors(kind: str, keys: dict[str, Any], lender: Lender) -> None:
    """Replaces the tensors among a step's keys."""
    if "tensor" in keys:
        keys["tensor"] = lender.tensor(keys["tensor"])
    if "feeds" in keys:
        keys["feeds"] = {name: lender.tensor(feed) for name, feed in keys["feeds"].items()}
    if "global_inputs" in keys:
        keys["global_inputs"] = [lender.tensor(array) for array in keys["global_inputs"]]
    if "inputs" in keys and kind == "run":
        keys["inputs"] = [[lender.tensor(array) for array in row] for row in keys["inputs"]]
    elif "inputs" in keys:
        keys["inputs"] = [lender.tensor(array) for array in keys["inputs"]]


def ask(topology: str, kind: str, given: Mapping[str, Any]) -> Answer:
    """Keys that are None are left out. Raises Refusal or BadInput."""
    keys = {key: value for key, value in given.items() if value is not None}
    trace = keys.pop("trace", False)
    scenario = {key: keys.pop(key) for key in SCENARIO_KEYS if key in keys}
    if "expect" in keys or "save" in keys:
        raise BadInput('"expect" and "save" are for scenario files; use the answer instead')
    lender = Lender()
    lend_tensors(kind, keys, lender)
    scenario["steps"] = [{"do": kind, **keys}]
    (parsed,) = _native.Scenario.parse(json.dumps(scenario, default=as_json), "")
    result = parsed.run(lender.arrays, None, None, topology, trace, lends_outputs=True)

    (step,) = result["steps"]
    members = json.loads(step["answer"])
    if "error" in members:
        raise Refusal(members["error"])
    # With no "expect", all that can fail is a fault that never fired.
    if not result["passed"]:
        error = {"code": "FAILED_PRECONDITION", "reason": "fault_never_fired"}
        raise Refusal(error | {"message": result["failures"].strip()})
    return Answer(with_arrays(members, result["outputs"]), step["display"], step["trace"])

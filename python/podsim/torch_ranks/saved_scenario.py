"""A job's ops as a scenario."""

import json
from typing import Any

from podsim import _native
from podsim.topology import Topology


def scenario_of(name: str, topology: Topology, programs: str, error: dict[str, Any] | None) -> str:
    """It passes while the programs hang, or finish, as the job did."""
    step: dict[str, Any] = {"do": "run", "ordering": "free", "programs": json.loads(programs)}
    if error and error["reason"] in ("deadlock", "collective_mismatch"):
        step["expect"] = {"error": {"reason": error["reason"]}}
    scenario = {"name": name, "topology": json.loads(topology.text), "steps": [step]}
    return _native.stamped_scenario(json.dumps(scenario))

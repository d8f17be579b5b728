"""podsim: deterministic simulations of TPU and GPU clusters, for JAX and PyTorch too.

    >>> import podsim
    >>> podsim.Topology("tpu-v4-32").mesh([4, 4]).device_ids[:4]
    [0, 4, 8, 12]

docs/python.md describes the package, docs/jax.md the fake pod, and docs/pytorch.md the ranks.
"""

from podsim.answer import Answer
from podsim.errors import BadInput, Refusal
from podsim.faults import Fault
from podsim.modules import compiled_text, simulate
from podsim.pod import FakePod, current_pod
from podsim.scenarios import Scenario, ScenarioResult
from podsim.sharding import join, split
from podsim.tensors import ShapeOnly
from podsim.topology import Device, Topology
from podsim.torch_ranks.functions import RanksResult, run_ranks

__all__ = [
    "Answer",
    "BadInput",
    "Device",
    "FakePod",
    "Fault",
    "RanksResult",
    "Refusal",
    "Scenario",
    "ScenarioResult",
    "ShapeOnly",
    "Topology",
    "compiled_text",
    "current_pod",
    "join",
    "run_ranks",
    "simulate",
    "split",
]

"""One jitted function as a compiled module: its text, and its time and memory on a topology."""

from typing import Any

from podsim.answer import Answer
from podsim.topology import Topology, TopologySource


def compiled_text(jitted: Any, *args: Any, **kwargs: Any) -> str:
    """The module of `jitted(*args, **kwargs)`, for `podsim hlo` and for scenarios.

    It is partitioned, fused and scheduled, and its bf16 has not been widened for the CPU. Arguments
    may be jax.ShapeDtypeStruct. Nothing is run.
    """
    from podsim.jax_pod import capture

    return capture.of_call(jitted, args, kwargs).text


def simulate(jitted: Any, *args: Any, topology: TopologySource, **keys: Any) -> Answer:
    """What `podsim hlo` answers for `jitted(*args)`. Other keywords are keys of a `run` of HLO.

    Each of JAX's devices stands for the topology's device of the same id, unless `device_order`
    says otherwise. A module that does not fit is answered too: see `memory["fits"]`.
    """
    from podsim.jax_pod import capture

    module = capture.of_call(jitted, args, {})
    defaults: dict[str, Any] = {"check_memory": False, "device_order": module.device_ids}
    return Topology(topology).run_hlo(module.text, **defaults | keys)

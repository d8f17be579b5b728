"""Gets the module that an accelerator would start from, out of XLA's CPU compiler.

The compiler runs without the passes that widen bf16, and is stopped once it has partitioned, fused
and scheduled the module. No code is made, so one CPU device is enough for a module of any size, and
custom calls that the CPU lacks do no harm.
"""

import contextlib
import dataclasses
import functools
import itertools
import re
from collections.abc import Mapping, Sequence
from typing import Any
from unittest import mock

import numpy as np
from jax._src import compiler
from jax._src.interpreters import mlir
from jax._src.lib import _jax
from jax._src.lib import xla_client as xc
from jax._src.lib.mlir import ir
from jaxlib import _hlo, _xla

from podsim.errors import BadInput
from podsim.jax_pod import protos
from podsim.tensors import Array

WIDENING_PASSES = "float-normalization-bf16,all-reduce-promotion"
AFTER_SCHEDULING = 1
# The hook sees every compilation of the process, so ours carry a numbered tag.
TAG = re.compile(rb"podsim-capture-(\d+)-")
# Options for accelerators' compilers, which the CPU's would refuse.
FOREIGN_OPTIONS = ("xla_tpu_", "xla_sc_", "xla_jf_", "xla_mosaic_", "megascale_")

tag_numbers = itertools.count()
captured: dict[int, bytes] = {}


class Stop(Exception):
    """Ends a compilation early."""


def stop_if_tagged(proto: bytes) -> None:
    if tag := TAG.search(proto):
        captured[int(tag[1])] = proto
        raise Stop


@functools.cache
def compiling_client() -> Any:
    _xla.register_xla_transform("podsim", AFTER_SCHEDULING, stop_if_tagged)
    return xc.make_cpu_client(asynchronous=False, num_devices=1)


def cpu_options(serialized: bytes, device_ids: Array) -> Any:
    """Compile options for the CPU devices with these ids, as [replica][partition]."""
    options = xc.CompileOptions.ParseFromString(serialized)
    options.device_assignment = xc.DeviceAssignment.create(device_ids)
    # For a TPU, JAX asks for one tuple in place of thousands of arguments.
    options.parameter_is_tupled_arguments = False
    overrides = options.env_option_overrides
    options.env_option_overrides = [
        each for each in overrides if not each[0].startswith(FOREIGN_OPTIONS)
    ]
    return options


def assigned_ids(serialized_options: bytes) -> Array:
    """As [replica][partition]."""
    assignment = xc.CompileOptions.ParseFromString(serialized_options).device_assignment
    return (
        np.zeros((1, 1), int) if assignment is None else protos.assigned_ids(assignment.serialize())
    )


def capture(module: Any, serialized_options: bytes) -> bytes:
    """The HloModuleProto of an MLIR module, which gains a frontend attribute."""
    options = cpu_options(serialized_options, np.zeros_like(assigned_ids(serialized_options)))
    options.env_option_overrides += [("xla_disable_hlo_passes", WIDENING_PASSES)]
    number = next(tag_numbers)
    attributes = module.operation.attributes
    with module.context:
        key = "mhlo.frontend_attributes"
        known = {each.name: each.attr for each in attributes[key]} if key in attributes else {}
        attributes[key] = ir.DictAttr.get(
            known | {"podsim": ir.StringAttr.get(f"podsim-capture-{number}-")}
        )
    client = compiling_client()
    try:
        client.compile_and_load(module, xc.DeviceList(tuple(client.devices())), options)
    except _jax.JaxRuntimeError:
        if number not in captured:
            raise
    # The tag differs from one capture to the next, and the module must not.
    return TAG.sub(lambda tag: b"-" * len(tag[0]), captured.pop(number))


def module_of(proto: bytes) -> Any:
    return _hlo.HloModule.from_serialized_hlo_module_proto(proto)


def text_of(proto: bytes, replicas: int, partitions: int) -> str:
    """The proto lacks the counts of devices, which the first line of a module's text has."""
    header, _, body = module_of(proto).to_string().partition("\n")
    return f"{header}, replica_count={replicas}, num_partitions={partitions}\n{body}"


@dataclasses.dataclass(frozen=True)
class Module:
    text: str
    # By position.
    device_ids: list[int]


def of_call(jitted: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Module:
    """Lets JAX prepare the compilation of a call, and takes over where it would call XLA."""
    if not hasattr(jitted, "lower"):
        raise BadInput(f"{jitted!r} is not jitted; pass jax.jit(function)")
    requests = []

    def intercept(
        _backend: Any, module: Any, _devices: Any, options: Any, *_rest: Any, **_keys: Any
    ) -> None:
        requests.append((module, options.SerializeAsString()))
        raise Stop

    lowered = jitted.lower(*args, **kwargs)
    # An option of its own keeps JAX from finding the call already compiled.
    with mock.patch.object(compiler, "compile_or_get_cached", intercept), contextlib.suppress(Stop):
        lowered.compile({"xla_disable_hlo_passes": WIDENING_PASSES})
    ((module, options),) = requests
    with module.context:
        copy = ir.Module.parse(mlir.module_to_bytecode(module))
    ids = assigned_ids(options)
    return Module(text_of(capture(copy, options), *ids.shape), ids.reshape(-1).tolist())

"""The step `run` for an HLO module, compiled by XLA and run with a replica on each device."""

import re
from pathlib import Path

import jax
import numpy as np
from common.answers import Json, Unsupported, refusing, reject_faults
from common.tensors import from_array, to_array
from jaxlib import _hlo, _jax

from jax_backend.collectives import distribute
from jax_backend.devices import compile_module, real_devices


def text_of(step: Json) -> str:
    source = step.get("hlo")
    if source is None:
        raise Unsupported("JAX runs HLO modules, and no graphs or lists of ops")
    try:
        return "\n".join(source) if isinstance(source, list) else Path(source).read_text("utf-8")
    except UnicodeDecodeError:
        raise Unsupported("jaxlib reads a module only as text") from None


def to_stablehlo(text: str) -> str:
    if re.search(r"num_partitions=(?!1\b)", text):
        raise Unsupported("XLA would partition this module a second time")
    with refusing(jax.errors.JaxRuntimeError):
        module = _hlo.hlo_module_from_text(text)
    computation = _hlo.XlaComputation(module.as_serialized_hlo_module_proto())
    try:
        converted = _jax.mlir.xla_computation_to_mlir_module(computation)
    except jax.errors.JaxRuntimeError as error:
        raise Unsupported(f"jaxlib compiles only what StableHLO can express: {error}") from error
    # XLA's CPU compiler lacks these. JAX emits CHLO's, which are taken apart on the way there.
    functions = r"\bmhlo\.(a?(?:cos|sin)h?|atanh) (%\w+) : (tensor<\w+>)"
    return re.sub(functions, r"chlo.\1 \2 : \3 -> \3", converted)


def run(scenario: Json, step: Json) -> Json:
    reject_faults(scenario)
    text = text_of(step)
    if not step.get("inputs"):
        raise Unsupported("a real run needs 'inputs'")
    devices = real_devices(len(step["inputs"]))
    program = compile_module(to_stablehlo(text), devices, partitioned=False)
    arguments = [
        distribute([to_array(tensor) for tensor in copies], devices)
        for copies in zip(*step["inputs"], strict=True)
    ]
    results = program.execute_sharded(arguments).disassemble_into_single_device_arrays()
    by_device = zip(*results, strict=True)
    return {"outputs": [[from_array(np.asarray(x)) for x in outputs] for outputs in by_device]}

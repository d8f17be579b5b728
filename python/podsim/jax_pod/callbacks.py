"""Host callbacks, such as jax.debug.print, run in the CPU client that computes the values.

JAX lowers them as it would for a CPU. They cannot pass through PJRT, so they wait here while their
module is compiled, and the module carries their number.
"""

import contextlib
import itertools
from collections.abc import Iterator, Sequence
from typing import Any
from unittest import mock

from jax._src import callback, compiler
from jax._src.interpreters import mlir

from podsim.errors import unsupported
from podsim.jax_pod import capture

ATTRIBUTE = "podsim.callbacks"

numbers = itertools.count()
waiting: dict[int, Sequence[Any]] = {}


def of_module(module: Any) -> Sequence[Any]:
    attributes = module.operation.attributes
    if ATTRIBUTE not in attributes:
        return []
    if attributes[ATTRIBUTE].value not in waiting:
        raise unsupported("a program with host callbacks cannot be serialised and loaded again")
    return waiting[attributes[ATTRIBUTE].value]


@contextlib.contextmanager
def on_cpu(platform: str) -> Iterator[None]:
    emit = callback.emit_python_callback
    compile_and_load = compiler.backend_compile_and_load

    def emit_for_cpu(context: Any, *args: Any, **kwargs: Any) -> Any:
        if tuple(context.module_context.platforms) == (platform,):
            module_context = context.module_context.replace(
                platforms=("cpu",), backend=capture.compiling_client()
            )
            context = context.replace(module_context=module_context)
        return emit(context, *args, **kwargs)

    def compile_without_callbacks(
        backend: Any, module: Any, devices: Any, options: Any, host_callbacks: Sequence[Any]
    ) -> Any:
        if not host_callbacks or backend.platform == "cpu":
            return compile_and_load(backend, module, devices, options, host_callbacks)
        number = next(numbers)
        waiting[number] = host_callbacks
        with module.context:
            module.operation.attributes[ATTRIBUTE] = mlir.i64_attr(number)
        try:
            return compile_and_load(backend, module, devices, options, [])
        finally:
            del module.operation.attributes[ATTRIBUTE]
            del waiting[number]

    with (
        mock.patch.object(callback, "emit_python_callback", emit_for_cpu),
        mock.patch.object(compiler, "backend_compile_and_load", compile_without_callbacks),
    ):
        yield

"""NumPy arrays as the tensors of steps and answers. Their elements are shared, and not copied."""

import dataclasses
import os
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from podsim.errors import BadInput

Array: TypeAlias = Any  # A NumPy array.

NUMPY_NAMES = {
    "pred": "bool",
    "s8": "int8",
    "s16": "int16",
    "s32": "int32",
    "s64": "int64",
    "u8": "uint8",
    "u16": "uint16",
    "u32": "uint32",
    "u64": "uint64",
    "f16": "float16",
    "f32": "float32",
    "f64": "float64",
    "c64": "complex64",
    "c128": "complex128",
    "bf16": "bfloat16",
    "s4": "int4",
    "u4": "uint4",
    "f8e5m2": "float8_e5m2",
    "f8e4m3fn": "float8_e4m3fn",
    "f8e4m3fnuz": "float8_e4m3fnuz",
    "f8e4m3b11fnuz": "float8_e4m3b11fnuz",
    "f8e5m2fnuz": "float8_e5m2fnuz",
}
XLA_NAMES = {numpy_name: xla_name for xla_name, numpy_name in NUMPY_NAMES.items()}


@dataclasses.dataclass(frozen=True)
class ShapeOnly:
    """A tensor without values. It takes no memory, whatever its size."""

    dtype: str
    shape: Sequence[int]


def numpy_dtype(name: str) -> Any:
    """Of one of XLA's names."""
    import ml_dtypes  # Importing it teaches NumPy the narrow types.

    return np.dtype(getattr(ml_dtypes, NUMPY_NAMES[name], NUMPY_NAMES[name]))


def bytes_of(array: Array) -> Array:
    """Its elements in row-major order. They are copied only if they do not lie so."""
    return np.ascontiguousarray(array).reshape(-1).view(np.uint8)


class Lender:
    """Turns a step into plain JSON, and keeps the arrays that it finds in it."""

    def __init__(self) -> None:
        self.arrays: list[tuple[str, tuple[int, ...], Array]] = []

    def tensor(self, value: Any) -> Any:
        """For a place where a step takes a tensor."""
        if isinstance(value, ShapeOnly):
            return {"dtype": value.dtype, "shape": list(value.shape)}
        if value is None or isinstance(value, Mapping):
            return value
        array = np.asarray(value)
        if array.dtype.name not in XLA_NAMES:
            raise BadInput(f"podsim has no tensors of {array.dtype.name}")
        array = array.astype(array.dtype.newbyteorder("="), copy=False)
        dtype = XLA_NAMES[array.dtype.name]
        self.arrays.append((dtype, array.shape, bytes_of(array)))
        return {"dtype": dtype, "shape": list(array.shape), "array": len(self.arrays) - 1}


def as_json(value: Any) -> Any:
    """For json.dumps: what it does not know itself."""
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, range):
        return list(value)
    raise BadInput(f"a step cannot take a {type(value).__name__}")


def with_arrays(value: Any, outputs: Sequence[tuple[str, Array]]) -> Any:
    """An answer in which each tensor is an array, and each tile has its `values` as one."""
    if isinstance(value, list):
        return [with_arrays(element, outputs) for element in value]
    if not isinstance(value, dict):
        return value
    if isinstance(value.get("array"), int) and "shape" in value:
        dtype, elements = outputs[value["array"]]
        array = elements.view(numpy_dtype(dtype)).reshape(value["shape"])
        if "offset" in value:
            return {"offset": value["offset"], "shape": value["shape"], "values": array}
        return array
    if value.keys() == {"dtype", "shape"}:
        return ShapeOnly(value["dtype"], tuple(value["shape"]))
    return {key: with_arrays(member, outputs) for key, member in value.items()}

"""Converts between a scenario's tensors and NumPy's arrays."""

import math
from typing import Any

import ml_dtypes  # noqa: F401  (It teaches NumPy names such as bfloat16.)
import numpy as np

from common.answers import Json, Unsupported

FLOAT8_KINDS = ("e5m2", "e4m3fn", "e4m3fnuz", "e4m3b11fnuz", "e5m2fnuz")
NUMPY_NAMES = {
    "pred": "bool",
    "bf16": "bfloat16",
    "c64": "complex64",
    "c128": "complex128",
    **{f"f8{kind}": f"float8_{kind}" for kind in FLOAT8_KINDS},
    **{f"f{bits}": f"float{bits}" for bits in (16, 32, 64)},
    **{f"s{bits}": f"int{bits}" for bits in (4, 8, 16, 32, 64)},
    **{f"u{bits}": f"uint{bits}" for bits in (4, 8, 16, 32, 64)},
}
XLA_NAMES = {numpy: xla for xla, numpy in NUMPY_NAMES.items()}
ALIASES = {"half": "f16", "float": "f32", "double": "f64", "bool_": "pred", **XLA_NAMES}


def xla_name(dtype: str) -> str:
    return ALIASES.get(dtype, dtype)


def to_array(tensor: Json) -> Any:
    dtype = NUMPY_NAMES.get(xla_name(tensor["dtype"]))
    if dtype is None:
        raise Unsupported(f"a scenario has no values of dtype {tensor['dtype']}")
    if "values" not in tensor and 0 not in tensor["shape"]:
        raise Unsupported("a real computation needs a tensor's values")
    values = tensor.get("values", [])
    parts = 2 if "complex" in dtype else 1
    if min(tensor["shape"], default=0) < 0 or len(values) != parts * math.prod(tensor["shape"]):
        raise Unsupported("no array has this shape and this many values")
    if "int" in dtype or dtype == "bool":
        return np.array(values, dtype).reshape(tensor["shape"])
    wide = np.array([float(x) for x in values]).view("complex128" if parts == 2 else "float64")
    with np.errstate(over="ignore", invalid="ignore"):
        return wide.astype(dtype).reshape(tensor["shape"])


def values_of(array: Any) -> list[Any]:
    """A complex number is its real part, and then its imaginary part."""
    if "int" in array.dtype.name or array.dtype == bool:
        return list(array.ravel().tolist())
    with np.errstate(invalid="ignore"):
        wide = array.ravel().astype("complex128" if np.iscomplexobj(array) else "float64")
    return [x if math.isfinite(x) else str(x) for x in wide.view("float64").tolist()]


def from_array(value: Any) -> Json:
    array = np.asarray(value)
    if array.dtype.name not in XLA_NAMES:
        raise Unsupported(f"a scenario has no values of dtype {array.dtype}")
    dtype = XLA_NAMES[array.dtype.name]
    return {"dtype": dtype, "shape": list(array.shape), "values": values_of(array)}

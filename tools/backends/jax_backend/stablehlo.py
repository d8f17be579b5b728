"""Writes one collective as a StableHLO module.

JAX's own collectives have no product, and would judge the arguments before XLA does.
"""

from collections.abc import Sequence
from typing import Any

from common.answers import Json, Unsupported
from common.tensors import XLA_NAMES

SPECIAL_TYPES = {"pred": "i1", "c64": "complex<f32>", "c128": "complex<f64>"}
REDUCERS = {"sum": "add", "prod": "multiply", "min": "minimum", "max": "maximum"}


def tensor_type(shape: Sequence[int], dtype: Any) -> str:
    name = XLA_NAMES[dtype.name]
    element = SPECIAL_TYPES.get(name) or name.replace("s", "i").replace("u", "ui")
    if name.startswith("f8"):
        element = f"f{name[1:].upper()}"
    return f"tensor<{''.join(f'{size}x' for size in shape)}{element}>"


def table(rows: list[list[int]], least_width: int = 0) -> str:
    width = max([least_width, *map(len, rows)])
    padded = [row + [-1] * (width - len(row)) for row in rows]
    return f"dense<{padded if rows and width else ''}> : tensor<{len(rows)}x{width}xi64>"


def resized(shape: Sequence[int], dimension: int, times: int = 1, parts: int = 1) -> list[int]:
    """A bad dimension or size is left for the verifier."""
    return [size * times // parts if i == dimension else size for i, size in enumerate(shape)]


def reducer(step: Json, dtype: Any) -> str:
    scalar = tensor_type((), dtype)
    return f"""({{
      ^bb0(%a: {scalar}, %b: {scalar}):
        %c = stablehlo.{REDUCERS[step.get("reduce", "sum")]} %a, %b : {scalar}
        stablehlo.return %c : {scalar}
    }})"""


def collective_module(step: Json, groups: list[list[int]], shape: Sequence[int], dtype: Any) -> str:
    op, dimension = step["op"], step.get("dimension", 0)
    size = max([1, *map(len, groups)])
    if op in ("all_gather", "reduce_scatter") and 0 in shape[dimension : dimension + 1]:
        raise Unsupported("StableHLO cannot gather or scatter along an empty dimension")
    attrs, region, result = f"replica_groups = {table(groups)}", "", list(shape)
    if op == "all_reduce":
        region = reducer(step, dtype)
    elif op == "all_gather":
        attrs += f", all_gather_dim = {dimension} : i64"
        result = resized(shape, dimension, times=size)
    elif op == "reduce_scatter":
        attrs += f", scatter_dimension = {dimension} : i64"
        region, result = reducer(step, dtype), resized(shape, dimension, parts=size)
    elif op == "all_to_all":
        split, concat = step.get("split_dimension", 0), step.get("concat_dimension", 0)
        attrs += f", split_dimension = {split} : i64, concat_dimension = {concat} : i64"
        attrs += f", split_count = {size} : i64"
        result = resized(resized(shape, split, parts=size), concat, times=size)
    elif op == "collective_permute":
        attrs = f"source_target_pairs = {table(step.get('pairs', []), 2)}"
    else:
        raise Unsupported(f"XLA has no collective '{op}' to run here")
    given, returned = tensor_type(shape, dtype), tensor_type(result, dtype)
    return f"""func.func @main(%x: {given}) -> {returned} {{
      %y = "stablehlo.{op}"(%x) {region} {{{attrs}}} : ({given}) -> {returned}
      return %y : {returned}
    }}"""

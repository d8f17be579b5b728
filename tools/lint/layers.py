"""Checks that each folder includes only the folders before it, and only its own libraries."""

import re
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
LAYERS = [
    "sim/base",
    "sim/model",
    "sim/topology",
    "sim/sharding",
    "sim/hlo",
    "sim/tpu",
    "sim/placement",
    "sim/replication",
    "sim/engine",
    "sim/kernels",
    "sim/runtime",
    "sim/lowering",
    "sim/formats",
    "sim/scenario",
    "fakes",
    "tools",
]
# The start of an include, and the only folders that may have it.
HOMES = {
    "google/protobuf": ("sim/formats/internal",),
    "pugixml": ("sim/formats/internal",),
    "snappy": ("sim/formats/internal",),
    "nlohmann/": ("sim/base/internal",),
    "CLI/": ("tools/cli",),
    "gtest/": ("fakes/gtest",),
    "gmock/": ("fakes/gtest",),
    "catch2/": ("fakes/catch2",),
}
NOT_IN_PUBLIC_HEADERS = ("Eigen/", "podsim/sim/model/internal/element_types.h")


def layer_of(path: str) -> int | None:
    return next((i for i, layer in enumerate(LAYERS) if path.startswith(layer + "/")), None)


def problems_of(path: str, text: str) -> list[str]:
    own = layer_of(path)
    if own is None:
        return [f"{path}: its folder is not among the layers"]
    problems = []
    for included in re.findall(r'^#include ["<](.+)[">]', text, re.MULTILINE):
        other = layer_of(included.removeprefix("podsim/"))
        if other is not None and other > own:
            problems.append(f"{path}: {LAYERS[own]} may not include {included}")
        for start, homes in HOMES.items():
            if included.startswith(start) and not path.startswith(homes):
                problems.append(f"{path}: only {' and '.join(homes)} may include {included}")
        is_public = path.endswith(".h") and "/internal/" not in path
        if is_public and included.startswith(NOT_IN_PUBLIC_HEADERS):
            problems.append(f"{path}: a public header may not include {included}")
    return problems


def name_clashes(sources: dict[str, str]) -> list[str]:
    """Two types of one name would compile, and the linker would then mix up their functions."""
    homes: dict[str, str] = {}
    problems = []
    for path, text in sources.items():
        definitions = re.findall(r"^(?:struct|class) (\w+)(?: final)? [:{]", text, re.MULTILINE)
        for name in definitions if path.endswith(".h") and "namespace podsim {" in text else []:
            if homes.setdefault(name, path) != path:
                problems.append(f"{path}: {homes[name]} has a type {name} too")
    return problems


def main() -> int:
    sources = {
        path.relative_to(ROOT).as_posix(): path.read_text()
        for folder in ("sim", "fakes", "tools")
        for path in sorted((ROOT / folder).rglob("*"))
        if path.suffix in (".h", ".cc")
    }
    problems = [problem for path, text in sources.items() for problem in problems_of(path, text)]
    problems += name_clashes(sources)
    for problem in problems:
        print(problem, file=sys.stderr)
    return 1 if problems else 0


if __name__ == "__main__":
    sys.exit(main())

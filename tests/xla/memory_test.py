"""Peak memory against XLA's own total, as text and as binary. usage: memory_test.py PODSIM

It needs JAX. A binary module must give the same answer as its text.
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

os.environ["JAX_PLATFORMS"] = "cpu"
os.environ["XLA_FLAGS"] = "--xla_force_host_platform_device_count=8"

import jax
from programs import PROGRAMS

MOST_FOR_ONE = 0.10
MOST_ON_AVERAGE = 0.03


def simulate(podsim, module, topology):
    text = module.with_name(module.name.partition(".")[0] + ".hlo").read_text()
    loops = [line.split(" = ")[0].split("%")[-1] for line in text.splitlines() if " while(" in line]
    counts = [f"--trip-count={name}=1" for name in loops]
    command = [podsim, "hlo", module, "--json", *counts, "--topology", topology]
    return json.loads(subprocess.check_output(command))


def error_of(podsim, folder, name):
    function, arguments, donated = PROGRAMS[name]()
    compiled = jax.jit(function, donate_argnums=donated).lower(*arguments).compile()
    text, binary = folder / f"{name}.hlo", folder / f"{name}.hlo.pb"
    text.write_text(compiled.as_text())
    module = compiled.runtime_executable().hlo_modules()[0]
    binary.write_bytes(module.as_serialized_hlo_module_proto())

    # Only an accelerator has a rate for each precision.
    for topology in ("dgx-h100", "cpu-8"):
        answer, from_binary = (simulate(podsim, module, topology) for module in (text, binary))
        for key in ("time_ns", "flops", "model_flops", "memory", "device_order"):
            assert answer[key] == from_binary[key], (name, key, answer[key], from_binary[key])

    xla = compiled.memory_analysis()
    held = xla.argument_size_in_bytes + xla.output_size_in_bytes - xla.alias_size_in_bytes
    error = answer["max_memory"] / (held + xla.temp_size_in_bytes) - 1
    print(f"{name:32}{error:+.2%}", flush=True)
    return abs(error)


def main():
    with tempfile.TemporaryDirectory() as folder:
        errors = [error_of(sys.argv[1], Path(folder), name) for name in PROGRAMS]
    mean = sum(errors) / len(errors)
    print(f"{len(errors)} programs: {mean:.2%} on average, and at most {max(errors):.2%}")
    return 0 if mean <= MOST_ON_AVERAGE and max(errors) <= MOST_FOR_ONE else 1


if __name__ == "__main__":
    sys.exit(main())

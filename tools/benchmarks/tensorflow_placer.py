"""TensorFlow's side of the placement benchmark. usage: tensorflow_placer.py SCENARIO

Prints the placement, and the CPU time of TensorFlow's Placer alone.
"""

import importlib
import json
import os
import sys
from pathlib import Path


def main() -> None:
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    sys.path.append(str(Path(__file__).resolve().parents[1] / "backends"))
    library = importlib.import_module("tensorflow_backend.library")
    placement = importlib.import_module("tensorflow_backend.placement")
    scenario = json.loads(Path(sys.argv[1]).read_bytes())
    answer = placement.place(scenario, scenario["steps"][0])
    [[seconds]] = library.call("PodsimLastPlacerSeconds")
    json.dump({**answer, "placer_seconds": float(seconds)}, sys.stdout)


main()

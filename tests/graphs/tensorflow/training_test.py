"""Keras's training steps and single kernels, against TensorFlow. It needs TensorFlow.

usage: training_test.py PODSIM [--survey] [--keep FOLDER]
"""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

from keras_models import MODELS
from keras_steps import export, export_step
from keras_survey import SURVEY
from kernel_cases import record_kernels


def main() -> int:
    parser = argparse.ArgumentParser()
    parser.add_argument("podsim")
    parser.add_argument("--survey", action="store_true", help="add a step for each part of Keras")
    parser.add_argument("--keep", type=Path, help="write the scenarios to this folder")
    options = parser.parse_args()
    steps = MODELS | SURVEY if options.survey else MODELS
    with tempfile.TemporaryDirectory() as temporary:
        folder = options.keep or Path(temporary)
        paths = [export(name, training, folder) for name, training in steps.items()]
        export_step.main(folder)
        paths += [record_kernels(folder / "kernels.jsonl"), folder / "step.json"]
        return subprocess.run([options.podsim, "run", "--quiet", *paths], check=False).returncode


if __name__ == "__main__":
    sys.exit(main())

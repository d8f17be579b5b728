#!/usr/bin/env bash
# Rewrites sim/model/tensorflow_ops.txt from TensorFlow's registries. Needs micromamba, no GPU.
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

CONDA_OVERRIDE_CUDA=11.8 micromamba create -y -q -p "$work/cuda" -c conda-forge \
  "tensorflow-base=2.14.0=cuda118*"
micromamba create -y -q -p "$work/current" -c conda-forge "tensorflow=2.19.1=cpu*" python=3.12
"$work/cuda/bin/python" "$here/dump_registry.py" >"$work/cuda.json"
"$work/current/bin/python" "$here/dump_registry.py" --xla >"$work/current.json"
python3 "$here/make_table.py" "$work/cuda.json" "$work/current.json" >"$work/table"
mv "$work/table" "$here/../../sim/model/tensorflow_ops.txt"

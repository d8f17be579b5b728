"""Turns published training runs into `train` steps, and asks podsim about them."""

import json
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

Json = dict[str, Any]

MODEL_KEYS = ("layers", "hidden", "heads", "kv_heads", "head_dim", "ffn", "vocab", "gated_mlp")
STEP_KEYS = (
    "seq",
    "global_batch",
    "micro_batch",
    "dtype",
    "flash_attention",
    "dp",
    "tp",
    "pp",
    "interleave",
    "sequence_parallel",
)
RECOMPUTE = {"none": "none", "full": "full", "attention": "selective", "minimal": "selective"}
# MaxText's `minimal`, with attention's result too.
MINIMAL_FLASH = [
    "query_proj",
    "key_proj",
    "value_proj",
    "context",
    "out_proj",
    "mlpwi_0",
    "mlpwi_1",
]
GPUS_A_HOST = 8
# The names of the devices in podsim's catalogue.
CATALOG_NAMES = {"TPU7x": "7x"}


@dataclass
class Run:
    stack: str
    framework: str
    device: str
    model: str
    devices: int
    seconds: float
    states_configuration: bool
    topology: Json
    step: Json


def stack_of(framework: str) -> str:
    if framework == "MaxText":
        return "maxtext"
    return "fsdp" if "FSDP" in framework or framework == "torchtitan" else "megatron"


def topology_of(row: Json) -> Json:
    given = row["topology"]
    topology = {"preset": given} if isinstance(given, str) else dict(given)
    if topology["preset"].startswith("tpu"):
        return topology | {"slices": row["slices"]}
    return topology | {"hosts": max(1, row["devices"] // GPUS_A_HOST)}


def recomputation_of(row: Json) -> Json:
    policy = row["recompute"]
    if policy is None:
        return {}
    if policy == "custom":
        return {key: row[key] for key in ("saved", "offloaded") if row.get(key)}
    if policy == "minimal_flash":
        return {"saved": MINIMAL_FLASH}
    return {"recompute": RECOMPUTE.get(policy, policy)}


def run_of(row: Json) -> Run:
    stack = stack_of(row["framework"])
    step = {"do": "train", "stack": stack, "check_memory": False}
    step["model"] = {key: row[key] for key in MODEL_KEYS}
    step |= {key: row[key] for key in STEP_KEYS if row.get(key) is not None}
    step["sharding"] = "none" if row.get("zero") == 0 else row["sharding"].split()[0]
    step |= recomputation_of(row)
    return Run(
        stack=stack,
        framework=row["framework"],
        device=CATALOG_NAMES.get(row["device"], row["device"].removeprefix("TPU ")),
        model=row["model"],
        devices=row["devices"],
        seconds=row["step_ms"] / 1000,
        states_configuration=row["micro_batch"] is not None and row["recompute"] is not None,
        topology=topology_of(row),
        step=step,
    )


def read_runs(path: Path) -> list[Run]:
    """Each line of the file is a series, with the columns of its rows and the keys they share."""
    runs = []
    for line in path.read_text().splitlines():
        series = json.loads(line)
        if series["kind"] == "llm":
            rows = [dict(zip(series["columns"], row, strict=True)) for row in series["rows"]]
            runs += [run_of(series | row) for row in rows]
    return runs


def simulate(podsim: Path, runs: list[Run], overheads: list[Json]) -> list[Json]:
    """The answer for each run, with those overheads in place of its stack's own."""
    with tempfile.NamedTemporaryFile("w", suffix=".jsonl") as scenarios:
        for number, (run, own) in enumerate(zip(runs, overheads, strict=True)):
            step = run.step | {"overheads": own}
            scenario = {"name": f"{number} {run.model}", "topology": run.topology, "steps": [step]}
            print(json.dumps(scenario), file=scenarios)
        scenarios.flush()
        command: list[str | Path] = [podsim, "run", "--json", scenarios.name]
        output = subprocess.run(command, stdout=subprocess.PIPE, check=False, text=True).stdout
    answers = [json.loads(line)["answers"][0] for line in output.splitlines()]
    for run, answer in zip(runs, answers, strict=True):
        if "error" in answer:
            raise SystemExit(f"{run.model} on {run.topology}: {answer['error']['message']}")
    return answers

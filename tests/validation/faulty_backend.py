"""A backend with one planted bug. usage: faulty_backend.py PODSIM BUG

It passes each scenario to `podsim serve`, and spoils the question or the answer under a narrow
condition. Like a vendor's first backend, it answers one kind of step.
"""

import json
import math
import subprocess
import sys


def nodes_with_op(value, op):
    """Finds the nodes of the graph, of its regions and of its functions."""
    if isinstance(value, dict):
        if value.get("op") == op:
            yield value
        value = list(value.values())
    if isinstance(value, list):
        for part in value:
            yield from nodes_with_op(part, op)


def reduces_wide_integers_as_doubles(scenario, ask):
    for step in scenario["steps"]:
        if step["op"] not in ("all_reduce", "reduce_scatter", "reduce"):
            continue
        for tensor in step.get("inputs", []):
            if tensor["dtype"] == "s64" and "values" in tensor:
                rounded = (int(float(value)) for value in tensor["values"])
                tensor["values"] = [min(value, 2**63 - 1) for value in rounded]
    return ask(scenario)


def gathers_whole_words(scenario, ask):
    """Its path for large buffers copies 32 bits at a time, and so loses a last odd half."""
    answers = ask(scenario)
    for step, answer in zip(scenario["steps"], answers, strict=True):
        if step["op"] != "all_gather" or "outputs" not in answer:
            continue
        first = step["inputs"][0]
        count = math.prod(first["shape"])
        if first["dtype"] in ("f16", "bf16", "s16", "u16") and count > 128 and count % 2 == 1:
            for output in answer["outputs"]:
                output["values"][-1] = 0
    return answers


def leaves_a_partial_chunk_unreduced(scenario, ask):
    answers = ask(scenario)
    for step, answer in zip(scenario["steps"], answers, strict=True):
        if step["op"] != "all_reduce" or "outputs" not in answer:
            continue
        for own, output in zip(step["inputs"], answer["outputs"], strict=True):
            if len(own["values"]) > 256 and len(own["values"]) % 256 != 0:
                output["values"][-1] = own["values"][-1]
    return answers


def passes_over_nans(scenario, ask):
    for step in scenario["steps"]:
        if step.get("reduce") == "max":
            for tensor in step["inputs"]:
                tensor["values"] = ["-inf" if x == "nan" else x for x in tensor["values"]]
    return ask(scenario)


def scans_backwards_inclusively(scenario, ask):
    for node in nodes_with_op(scenario, "Cumsum"):
        if node.get("attrs", {}).get("reverse"):
            node["attrs"]["exclusive"] = False
    return ask(scenario)


def truncates_floor_mod(scenario, ask):
    for node in nodes_with_op(scenario, "FloorMod"):
        node["op"] = "TruncateMod"
    return ask(scenario)


def ignores_dilation_when_padding(scenario, ask):
    for node in nodes_with_op(scenario, "Conv2D"):
        if node.get("attrs", {}).get("padding") == "SAME":
            node["attrs"].pop("dilations", None)
    return ask(scenario)


def rounds_halves_away_from_zero(scenario, ask):
    for step in scenario["steps"]:
        if isinstance(step.get("hlo"), list):
            step["hlo"] = [line.replace("nearest-even(", "nearest-afz(") for line in step["hlo"]]
    return ask(scenario)


BUGS = {
    bug.__name__: (kind, bug)
    for kind, bug in [
        ("collective", reduces_wide_integers_as_doubles),
        ("collective", gathers_whole_words),
        ("collective", leaves_a_partial_chunk_unreduced),
        ("collective", passes_over_nans),
        ("run", scans_backwards_inclusively),
        ("run", truncates_floor_mod),
        ("run", ignores_dilation_when_padding),
        ("run", rounds_halves_away_from_zero),
    ]
}


def main(podsim, name):
    kind, bug = BUGS[name]
    server = subprocess.Popen(
        [podsim, "serve"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    )

    def ask(scenario):
        print(json.dumps(scenario), file=server.stdin, flush=True)
        return json.loads(server.stdout.readline())["answers"]

    for line in sys.stdin:
        scenario = json.loads(line)
        if all(step["do"] == kind for step in scenario["steps"]):
            answers = bug(scenario, ask)
        else:
            refusal = {"error": {"code": "UNIMPLEMENTED", "message": f"only '{kind}'"}}
            answers = [refusal] * len(scenario["steps"])
        print(json.dumps({"answers": answers}), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])

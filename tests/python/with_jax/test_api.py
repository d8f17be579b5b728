import json
import pickle
import re
from pathlib import Path

import ml_dtypes
import numpy as np
import podsim
import pytest
from podsim import Fault, ShapeOnly, Topology

ROOT = Path(__file__).parents[3]
ROWS = {"mesh": {"axes": ["x", "y"], "shape": [2, 2]}, "spec": ["x", None]}
COLUMNS = {"mesh": {"axes": ["x", "y"], "shape": [2, 2]}, "spec": [None, ["x", "y"]]}


def test_the_manuals_first_example():
    pod = podsim.Topology("tpu-v5e-16")
    inputs = [np.full(1024, device, np.float32) for device in range(16)]
    answer = pod.collective("all_reduce", inputs=inputs)
    assert answer.outputs[0][0] == sum(range(16))
    assert answer.time_ns < 50_000


def test_a_refusal_has_its_reason_and_devices():
    pod = podsim.Topology("tpu-v5e-16")
    with pytest.raises(podsim.Refusal) as refused:
        pod.collective("all_reduce", bytes="1GiB", faults=[podsim.Fault.kill(3).at("1ms")])
    assert (refused.value.reason, refused.value.devices) == ("device_lost", [3])
    assert pickle.loads(pickle.dumps(refused.value)).code == "UNAVAILABLE"


def test_a_fault_that_never_fires_is_refused():
    with pytest.raises(podsim.Refusal, match="never fired"):
        Topology("gpu-2").collective("all_reduce", bytes=8, faults=[Fault.kill(1).at("9s")])


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: Topology("tpu-v9"), "tpu-v9"),
        (lambda: Topology("missing.json"), "missing.json"),
        (lambda: Topology("gpu-2").mesh([2], shap=1), "Did you mean"),
        (lambda: Topology("gpu-2").collective("all_reduce", inputs=[["a"], ["b"]]), "no tensors"),
        (lambda: Topology("gpu-2").collective("all_reduce", bytes=8).trace_events(), "trace=True"),
    ],
)
def test_bad_input_says_what_is_wrong(call, words):
    with pytest.raises(podsim.BadInput, match=words):
        call()


def test_arrays_pass_through_without_a_copy():
    array = np.arange(1 << 20, dtype=np.float32)
    (tile,) = Topology("cpu-1").shard(array, "{replicated}").tiles
    assert np.shares_memory(tile["values"], array)
    assert not tile["values"].flags.writeable


@pytest.mark.parametrize(
    "dtype",
    [
        bool,
        np.int8,
        np.uint64,
        ">f4",
        np.complex64,
        ml_dtypes.bfloat16,
        ml_dtypes.float8_e5m2,
        ml_dtypes.int4,
    ],
)
@pytest.mark.parametrize("shape", [(4, 4), (4, 0)])
def test_values_survive_a_reshard_whatever_their_layout(dtype, shape):
    array = (np.arange(np.prod(shape)).reshape(shape[::-1]) % 7 - 3).astype(dtype).T
    answer = Topology("gpu-4").reshard(array, ROWS, COLUMNS)
    joined = podsim.join([tile["values"] for tile in answer.tiles], COLUMNS, shape)
    assert joined.dtype.name == array.dtype.name
    assert joined.tolist() == array.tolist()


def test_splitting_and_joining():
    array = np.arange(32).reshape(4, 8)
    sharding = "{devices=[2,1,2]<=[4] last_tile_dim_replicate}"
    pieces = podsim.split(array, sharding, device_count=4)
    assert (pieces[3] == array[2:]).all()
    assert (podsim.join(pieces, sharding, array.shape) == array).all()

    assert np.shares_memory(pieces[0], array)
    pieces[3] = pieces[3] + 1
    with pytest.raises(podsim.Refusal) as refused:
        podsim.join(pieces, sharding, array.shape)
    assert refused.value.devices == [2, 3]


def test_every_step_has_a_method(podsim_command):
    kinds = re.findall(r'"do": {"const": "(\w+)"}', podsim_command("schema").out)
    assert {kind for kind in kinds if not hasattr(Topology, kind)} == {"run"}


def test_planning_steps():
    gpus = Topology("gpu-2")
    graph = [
        {"name": "a", "op": "Placeholder", "attrs": {"dtype": "f32"}, "device": "/GPU:1"},
        {"name": "b", "op": "Neg", "inputs": ["a"], "attrs": {"T": "f32"}, "device": "/GPU:0"},
    ]
    assert gpus.device_name("/gpu:1").id == 1
    assert gpus.devices("/device:GPU:*").ids == [0, 1]
    assert gpus.place(graph).devices["a"].endswith("GPU:1")
    assert gpus.partition(graph).transfers[0]["tensor"] == "a:0"
    assert gpus.cluster(graph).clusters == []
    assert gpus.layout(graph).formats == {}
    assert gpus.pick_xla_device(["/job:a/replica:0/task:0/device:GPU:1"]).device.endswith("GPU:1")
    outputs = gpus.run_graph(graph, feeds={"a": np.float32([1, 2])}, fetch=["b"]).outputs
    assert outputs["b"].tolist() == [-1, -2]

    tpus = Topology("tpu-v4-32")
    assert len(tpus.assign_cores(16).devices) == len(tpus.plan_cores(16).coords) == 16
    assert sorted(tpus.mesh((4, 4)).device_ids) == [device.id for device in tpus.accelerators]
    assert tpus.shard(ShapeOnly("bf16", [1 << 40, 8]), "{devices=[16,1]<=[16]}").tiles[1][
        "offset"
    ] == [1 << 36, 0]


def test_a_topology_can_be_changed():
    machine = Topology("gpu-2").to_dict()
    for link in machine["links"]:
        link["bandwidth"] /= 10
    slow, fast = (
        Topology(each).collective("all_reduce", bytes="1GiB") for each in (machine, "gpu-2")
    )
    assert slow.time_ns > 5 * fast.time_ns
    assert {device.slice for device in Topology("tpu-v5e-16", slices=2).accelerators} == {0, 1}


def test_a_trace(tmp_path):
    answer = Topology("gpu-2").run_programs({"*": [{"op": "compute", "time": "3ms"}]}, trace=True)
    answer.save_trace(tmp_path / "trace.json")
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    assert events == answer.trace_events()
    assert [event["dur"] for event in events if event["ph"] == "X"] == [3000, 3000]


def test_a_notebook_gets_tables_in_which_text_stays_text():
    page = Topology({"devices": [{"name": "/GPU:0", "kind": "<b>&"}]})._repr_html_()
    assert "&lt;b&gt;&amp;" in page
    assert "<b>" not in page
    timed = Topology("gpu-2").run_programs({"*": [{"op": "compute", "time": "3ms"}]})
    assert "<th>time_ns</th><td>3 ms</td>" in timed._repr_html_()
    assert "and 44 more" in Topology("tpu-v5p-128")._repr_html_()


def test_scenario_files_answer_as_the_program_does(podsim_command):
    path = next((ROOT / "scenarios/sharding").glob("*.json"))
    printed = [json.loads(line) for line in podsim_command("run", "--json", path).out.splitlines()]
    results = [scenario.run() for scenario in podsim.Scenario.load(path)]
    assert [[dict(answer) for answer in result.answers] for result in results] == [
        line["answers"] for line in printed
    ]
    assert all(result.passed for result in results)


def test_a_scenario_that_fails_says_why():
    step = {"do": "mesh", "shape": [2], "expect": {"device_ids": [1, 0]}}
    (scenario,) = podsim.Scenario.parse({"topology": "gpu-2", "steps": [step]})
    result = scenario.run()
    assert not result.passed
    assert "device_ids" in result.failures


@pytest.mark.parametrize("dtype", [bool, ">i2", np.uint64, np.float16, np.float64, np.complex64])
@pytest.mark.parametrize("order", ["C", "F"])
def test_scenarios_read_and_write_numpys_files(tmp_path, dtype, order):
    array = np.asarray(np.arange(24).reshape(2, 3, 4) * 3 % 5, dtype, order=order)
    np.save(tmp_path / "in.npy", array)
    step = {
        "do": "collective",
        "op": "all_gather",
        "inputs": {"$per_device": {"$npy": "in.npy"}},
        "save": "out",
    }
    (tmp_path / "s.json").write_text(json.dumps({"topology": "gpu-2", "steps": [step]}))
    (scenario,) = podsim.Scenario.load(tmp_path / "s.json")
    assert scenario.run().passed
    saved = np.load(tmp_path / "out/outputs.1.npy")
    assert saved.dtype.name == array.dtype.name
    assert (saved == np.concatenate([array, array])).all()

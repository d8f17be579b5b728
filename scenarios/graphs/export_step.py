"""Exports a Keras model's training step for podsim. It needs TensorFlow.

usage: export_step.py FOLDER, and then: podsim run FOLDER/step.json
"""

import json
import sys
from pathlib import Path
from typing import Any

import tensorflow as tf


def captured_values(function: Any) -> dict[str, Any]:
    values = {}
    for tensor, placeholder in function.graph.captures:
        if tensor.dtype == tf.resource:
            dtype = tensor._handle_data.shape_and_type[0].dtype
            tensor = tf.raw_ops.ReadVariableOp(resource=tensor, dtype=dtype)
        values[placeholder.op.name] = tensor.numpy()
    return values


def export(function: Any, inputs: dict[str, Any], folder: Path) -> None:
    (folder / "step.pb").write_bytes(function.graph.as_graph_def().SerializeToString())
    feeds = {
        name: {"dtype": x.dtype.name, "shape": x.shape, "values": x.ravel().tolist()}
        for name, x in (inputs | captured_values(function)).items()
    }
    fetch = [output.name for output in function.outputs]
    run = {"do": "run", "soft_placement": True, "feeds": feeds, "fetch": fetch}
    scenario = {"topology": "dgx-h100", "graph": "step.pb", "steps": [run]}
    (folder / "step.json").write_text(json.dumps(scenario))


def main(folder: Path) -> None:
    layers = tf.keras.layers
    model = tf.keras.Sequential([layers.Input([4]), layers.Dense(8, "relu"), layers.Dense(3)])
    loss_of = tf.keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    optimizer = tf.keras.optimizers.Adam()
    optimizer.build(model.trainable_variables)
    x, y = tf.random.normal([2, 4]), tf.constant([0, 2])

    def train(x: Any, y: Any) -> Any:
        with tf.GradientTape() as tape:
            loss = loss_of(y, model(x, training=True))
        optimizer.apply(tape.gradient(loss, model.trainable_variables))
        return [loss, *(tf.identity(weights) for weights in model.trainable_variables)]

    function = tf.function(train).get_concrete_function(x, y)
    export(function, {"x": x.numpy(), "y": y.numpy()}, folder)


if __name__ == "__main__":
    main(Path(sys.argv[1]))

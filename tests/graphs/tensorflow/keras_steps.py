"""Exports a Keras model's training step as a scenario that expects TensorFlow's results."""

import json
import os
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

os.environ["TF_CPP_MIN_LOG_LEVEL"] = "3"
os.environ["TF_ENABLE_ONEDNN_OPTS"] = "0"
sys.path.append(str(Path(__file__).parents[3] / "scenarios/graphs"))

import export_step
import keras
import numpy as np
import tensorflow as tf
from tensorflow.python.eager import context

CPUS = 2
START_ATTEMPTS = 100
BATCH = 4
CLASSES = 3
TOLERANCE = {"rel": 1e-3, "abs": 1e-5}
TOLERANCE_OF_16_BITS = {"rel": 2e-2, "abs": 5e-3}


def start_tensorflow() -> None:
    """conda-forge's build overlooks the number of CPUs in about half of its starts."""
    for _ in range(START_ATTEMPTS):
        host = tf.config.list_physical_devices("CPU")[0]
        tf.config.set_logical_device_configuration(
            host, [tf.config.LogicalDeviceConfiguration()] * CPUS
        )
        # podsim runs the graph as it is written.
        tf.config.optimizer.set_experimental_options({"disable_meta_optimizer": True})
        if len(tf.config.list_logical_devices("CPU")) == CPUS:
            return
        context._reset_context()
    raise RuntimeError(f"TensorFlow would not make {CPUS} CPUs")


start_tensorflow()
# A second strategy would use the instance keys of the first again.
MIRRORED = tf.distribute.MirroredStrategy([f"CPU:{i}" for i in range(CPUS)])


@dataclass
class Training:
    """`body` maps an input to features. A dense layer makes those the scores of the classes."""

    body: Callable[[Any], Any]
    shape: tuple[int, ...] = (4,)
    # With one, the input is integers below it.
    vocabulary: int = 0
    loss: Callable[[], Any] = lambda: keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    has_one_hot_labels: bool = False
    activation: str | None = None
    optimizer: Callable[[], Any] = lambda: keras.optimizers.SGD(0.5)
    policy: str = "float32"
    is_mirrored: bool = False
    takes_any_batch: bool = False
    # With these, the step is Keras's own train_step.
    metrics: Callable[[], list[Any]] | None = None


def literal(array: Any) -> dict[str, Any]:
    array = np.asarray(array)
    if array.dtype.kind in "iub":
        values = array.ravel().tolist()
    else:
        values = [x if np.isfinite(x) else str(x) for x in map(float, array.ravel())]
    return {"dtype": array.dtype.name, "shape": list(array.shape), "values": values}


def make_batch(training: Training) -> tuple[Any, Any]:
    random = np.random.default_rng(0)
    shape = (BATCH, *training.shape)
    if training.vocabulary:
        x = random.integers(training.vocabulary, size=shape, dtype=np.int32)
    else:
        x = random.standard_normal(shape, dtype=np.float32)
    y = np.arange(BATCH, dtype=np.int32) % CLASSES
    return x, np.eye(CLASSES, dtype=np.float32)[y] if training.has_one_hot_labels else y


def make_model(training: Training) -> Any:
    x = keras.Input(
        training.shape,
        None if training.takes_any_batch else BATCH,
        dtype="int32" if training.vocabulary else "float32",
    )
    features = keras.layers.Flatten()(training.body(x))
    scores = keras.layers.Dense(CLASSES, training.activation, dtype="float32")(features)
    return keras.Model(x, scores)


def make_step(training: Training) -> Callable[[Any, Any], Any]:
    """The step gives the loss, and then every variable of the model."""
    strategy = MIRRORED if training.is_mirrored else tf.distribute.get_strategy()
    with strategy.scope():
        model, optimizer, loss = make_model(training), training.optimizer(), training.loss()
        optimizer.build(model.trainable_variables)
        if training.metrics:
            model.compile(optimizer, loss, metrics=training.metrics(), jit_compile=False)
            model.test_on_batch(*make_batch(training))

    def train(x: Any, y: Any) -> Any:
        if training.metrics:
            return tf.add_n([tf.reduce_sum(log) for log in model.train_step((x, y)).values()])
        with tf.GradientTape() as tape:
            value = loss(y, model(x, training=True)) + sum(model.losses)
        weights = model.trainable_variables
        optimizer.apply_gradients(zip(tape.gradient(value, weights), weights, strict=True))
        return value

    def step(x: Any, y: Any) -> Any:
        value = strategy.reduce("MEAN", strategy.run(train, (x, y)), axis=None)
        return [value, *(tf.identity(variable.value) for variable in model.variables)]

    return step


def export(name: str, training: Training, folder: Path) -> Path:
    keras.utils.set_random_seed(1)
    keras.config.set_dtype_policy(training.policy)
    x, y = make_batch(training)
    batch = None if training.takes_any_batch else BATCH
    specs = [tf.TensorSpec([batch, *array.shape[1:]], array.dtype) for array in (x, y)]
    # The step keeps the model alive.
    traced = tf.function(make_step(training), autograph=False)
    function = traced.get_concrete_function(*specs)
    (folder / f"{name}.pb").write_bytes(function.graph.as_graph_def().SerializeToString())

    feeds = {"x": x, "y": y, **export_step.captured_values(function)}
    results = function(tf.constant(x), tf.constant(y))
    outputs = {
        out.name: literal(result) for out, result in zip(function.outputs, results, strict=False)
    }
    step = {
        "do": "run",
        "soft_placement": True,
        "feeds": {node: literal(value) for node, value in feeds.items()},
        "fetch": list(outputs),
        "tolerance": TOLERANCE if training.policy == "float32" else TOLERANCE_OF_16_BITS,
        "expect": {"outputs": outputs},
    }
    scenario = {"name": name, "topology": f"cpu-{CPUS}", "graph": f"{name}.pb", "steps": [step]}
    path = folder / f"{name}.json"
    path.write_text(json.dumps(scenario))
    return path

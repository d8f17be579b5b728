"""Single ops on corner cases, each recorded with TensorFlow's results or its refusal."""

import inspect
import json
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
from keras_steps import literal, tf
from tensorflow.python.framework import op_def_registry

RANDOM = np.random.default_rng(0)
BF16 = tf.bfloat16.as_numpy_dtype
FLOATS = (np.float32, np.float64, np.float16, BF16)
CORNERS = (0, -0.0, 0.5, -0.5, 1, -1, 1.5, 2.5, 6, 20, -20, np.inf, -np.inf, np.nan)


@dataclass
class Case:
    op: str
    # Arrays, or other cases for their first results.
    inputs: list[Any]
    attrs: dict[str, Any] = field(default_factory=dict)
    # How many are compared, if not all.
    results: int | None = None


Cases = Iterator[Case]


def case(op: str, *inputs: Any, **attrs: Any) -> Case:
    """Python's numbers become s32 and f32. A resource input is given as its variable's value."""
    arrays = [x if isinstance(x, Case) else tf.convert_to_tensor(x).numpy() for x in inputs]
    return Case(op, arrays, attrs)


def reals(*shape: int, dtype: Any = np.float32) -> Any:
    return np.asarray(RANDOM.integers(-40, 40, shape) / 16).astype(dtype)


def ints(values: Any, dtype: Any = np.int32) -> Any:
    return np.array(values, dtype)


def elementwise() -> Cases:
    unary = (
        "Acos Acosh Asin Asinh Atan Atanh Cosh Sinh Tan Erfc Softsign Softplus Selu Round Rint Inv"
    )
    binary = "MulNoNan Xdivy Xlogy Xlog1py Atan2 TruncateDiv TruncateMod Mod"
    slopes = "Elu Selu Relu6 Softplus Softsign Sqrt Rsqrt Reciprocal Inv LeakyRelu"
    for dtype in FLOATS:
        x = np.array(CORNERS, dtype)
        yield from (case(op, x) for op in unary.split())
        yield from (case(op, x[:, None], x) for op in binary.split())
        # TensorFlow's f16 overflows on the way to Softplus's slope at -20.
        grid = np.meshgrid(*[x[x != -20] if dtype == np.float16 else x] * 2)
        yield from (case(f"{op}Grad", *grid) for op in slopes.split())
        yield case("ClipByValue", x, x[3], x[4])
        yield case("L2Loss", reals(3, 2, dtype=dtype))
    yield from (case(f"{op}Grad", reals(2), reals(3)) for op in slopes.split())
    yield from (case(op, reals(0, 2)) for op in [*unary.split(), "L2Loss"])
    yield case("ClipByValue", reals(2, 3), reals(2, 3), reals(2, 3))
    yield case("ClipByValue", reals(2, 3), reals(3), reals(3))
    bits = "BitwiseAnd BitwiseOr BitwiseXor LeftShift RightShift TruncateDiv TruncateMod"
    for dtype in (np.int8, np.uint8, np.int32, np.uint32, np.int64, np.uint64):
        x = ints([1, 3, 7, 8, 33, 70, -2, -100]).astype(dtype)
        yield from (case(op, x[:, None], x) for op in bits.split())
        yield case("Invert", x)
        yield from (
            case("Bitcast", x.reshape(-1, 2), type=to) for to in ("int16", "uint32", "int64")
        )
    yield from (case(op, [1], [0]) for op in ("TruncateDiv", "TruncateMod", "Mod"))


def convolutions() -> Cases:
    paddings = [{"padding": "SAME"}, {"padding": "VALID"}]
    explicit = {"padding": "EXPLICIT", "explicit_paddings": [0, 0, 2, 0, 1, 3, 0, 0]}
    for padding, stride, batch in product([*paddings, explicit], (1, 2, 4), (2, 0)):
        attrs = {"strides": [1, stride, stride, 1], **padding}
        image, taps = reals(batch, 5, 6, 2), reals(3, 2, 2, 3)
        for op in ("Conv2D", "DepthwiseConv2dNative"):
            yield case(op, image, taps, **attrs)
            slope = reals(*getattr(tf.raw_ops, op)(input=image, filter=taps, **attrs).shape)
            yield case(f"{op}BackpropInput", image.shape, taps, slope, **attrs)
            # TensorFlow leaves a depthwise filter's slope uninitialised for an empty batch.
            if batch > 0 or op == "Conv2D":
                yield case(f"{op}BackpropFilter", image, taps.shape, slope, **attrs)
            yield case(f"{op}BackpropFilter", image, taps.shape, reals(3, 1, 1, 3), **attrs)
    for padding, stride, rank in product(paddings, (1, 2, 3), (2, 3)):
        attrs = {"strides": [1, *[stride] * rank, 1], **padding}
        pool = {"ksize": [1, 3, *[2] * (rank - 1), 1], **attrs}
        image, suffix = np.round(reals(2, *(5, 4, 3)[:rank], 2)), "3D" * (rank == 3)
        maxima = getattr(tf.raw_ops, f"MaxPool{suffix}")(input=image, **pool)
        yield case(f"MaxPool{suffix}Grad", image, maxima, reals(*maxima.shape), **pool)
        yield case(f"AvgPool{suffix}Grad", image.shape, reals(*maxima.shape), **pool)
        if rank == 3:
            taps, slope = reals(3, 2, 2, 2, 2), reals(*maxima.shape)
            yield case("Conv3DBackpropInputV2", image.shape, taps, slope, **attrs)
            yield case("Conv3DBackpropFilterV2", image, taps.shape, slope, **attrs)


def norms() -> Cases:
    shapes = ((2, 3, 2, 3), (1, 3, 1, 3))
    for shape, trains, layout, factor in product(
        shapes, (True, False), ("NHWC", "NCHW"), (1.0, 0.25)
    ):
        attrs = {"is_training": trains, "data_format": layout, "epsilon": 0.01}
        x, statistics = reals(*shape), [reals(3), reals(3), reals(3), abs(reals(3))]
        forward = case("FusedBatchNormV3", x, *statistics, exponential_avg_factor=factor, **attrs)
        # In inference TensorFlow leaves the rest uninitialised, and its CPU has no NCHW gradient.
        yield replace(forward, results=None if trains else 3)
        if trains or layout == "NHWC":
            yield case("FusedBatchNormGradV3", reals(*shape), x, *statistics[1:], 0.0, **attrs)
    yield case(
        "FusedBatchNormV3",
        reals(2, 1, 2, 3, dtype=np.float16),
        reals(3),
        reals(3),
        reals(0),
        reals(0),
    )
    yield case("FusedBatchNormV3", reals(2, 1, 2, 3), reals(2), reals(3), reals(0), reals(0))
    op = "SparseSoftmaxCrossEntropyWithLogits"
    yield from (
        case(op, reals(2, 3, dtype=dtype) * dtype(30), ints([2, 0], np.int64)) for dtype in FLOATS
    )
    yield from (case(op, reals(2, 3), labels) for labels in ([3, 0], [-1, 0], [0], [[0, 1]]))
    yield from (case(op, [[x, 1.0]], [1]) for x in (-np.inf, np.inf, np.nan))
    yield from (case(op, reals(0, classes), ints([])) for classes in (0, 2))


def rearrangements() -> Cases:
    x = reals(2, 3, 4)
    for axes in ([], [0, -1], [1, 1], [3], 1):
        yield case("ReverseV2", x, ints(axes))
        yield case("Roll", x, ints(axes) * 2 - 7, ints(axes))
    yield case("Roll", reals(0, 2), [1], [0])
    for mode, edges in product(("REFLECT", "SYMMETRIC"), ([1, 0], [2, 2], [0, 3], [4, 0], [-1, 0])):
        yield case("MirrorPad", x, [[1, 1], edges, [0, 0]], mode=mode)
        yield case("MirrorPadGrad", reals(4, 3 + sum(edges)), [[1, 1], edges], mode=mode)
    for block, edge in product(
        ([2], [2, 3], [1, 1], [0], [2, 2, 2]), ([0, 0], [1, 2], [2, 3], [-1, 0])
    ):
        yield case("SpaceToBatchND", x, block, [edge] * len(block))
        yield case("BatchToSpaceND", reals(6, 2, 2), block, [edge] * len(block))
    for op, shape in product(
        ("SpaceToDepth", "DepthToSpace"), ((1, 2, 4, 8), (1, 3, 2, 6), (0, 2, 2, 4), (4,))
    ):
        yield case(op, reals(*shape), block_size=2)
    yield from (
        case("MatrixBandPart", x, *counts) for counts in product((-1, 0, 2, 4), (-1, 1, 4, 5))
    )
    for k in (0, 1, -2, 3, 4, -3, [1, 1]):
        yield case("MatrixDiagPartV3", x, k, 0.0)
        yield from (case("MatrixSetDiagV3", x, reals(2, length), k) for length in (1, 3))
        for rows, columns in ((-1, -1), (2, -1), (-1, 6), (2, 3), (6, 6)):
            yield case("MatrixDiagV3", reals(2, 2), k, rows, columns, 9.0)
    yield case("MatrixDiagV3", reals(2, 0), 0, -1, -1, 9.0)
    yield case("MatrixDiagPartV3", reals(2, 0, 3), 0, 0.0)
    for begin, end, stride, mask in product(
        (0, 5, -2), (1, -9), (2, -2), ("begin", "new_axis", "shrink_axis")
    ):
        subscript = ([0, begin], [2, end], [1, stride])
        attrs = {f"{mask}_mask": 2 if mask == "begin" else 1}
        taken = tf.strided_slice(x, *subscript, **attrs)
        yield case("StridedSliceGrad", x.shape, *subscript, reals(*taken.shape), **attrs)
    yield case("StridedSliceGrad", [3], [0], [2], [1], reals(3))
    yield from (
        case("InvertPermutation", ints(order)) for order in ([2, 0, 1], [], [0, 0], [1], [[0]])
    )
    yield from (case("BroadcastArgs", [2, 1], ints(other)) for other in ([], [3, 1, 0], [3, 1]))
    yield from (case("ConcatOffset", axis, [2, 3], [2, 4], [2, 0]) for axis in (-1, 0, 2))


def counts() -> Cases:
    for op, exclusive, reverse in product(("Cumsum", "Cumprod"), (False, True), (False, True)):
        for x, axis in (
            (reals(2, 3), -1),
            (ints([[2**30, 3], [2**30, 4]]), 0),
            (reals(0, 2), 1),
            (1.0, 0),
        ):
            yield case(op, x, axis, exclusive=exclusive, reverse=reverse)
    for x, k in product((np.round(reals(2, 5)), ints([1, 3, 3]), reals(0, 4), 1.0), (0, 2, 6, -1)):
        yield case("TopKV2", x, k)
    scores = [[1.0, 2.0, 2.0], [3.0, np.inf, 0.0], [1.0, 2.0, 3.0], [1.0, 2.0, 3.0]]
    yield from (case("InTopKV2", scores, [2, 0, 1, 3], k) for k in (0, 1, 2))
    for edges in ([-1.0, 0.5, 0.5, 6.0], [1.0, 0.0], []):
        yield from (
            case("Bucketize", x, boundaries=edges) for x in (np.float32(CORNERS), [[6, -1]])
        )
    for x, bins, binary in product(
        ([1, 1, 3, 0], [[1, 1], [0, 5]], [-1]), (3, 0, -1), (False, True)
    ):
        for weights in (reals(0), reals(*np.shape(x))):
            yield case("DenseBincount", x, bins, weights, binary_output=binary)
    yield from (case("ListDiff", [3, 1, 3, 2], ints(other)) for other in ([1, 7], [], [[1]]))
    yield from (case("Empty", shape, dtype="int32", init=True) for shape in ([2, 1], [-1]))
    yield from (
        case("Where", x) for x in (np.float32(CORNERS), reals(2, 2, 2) > 0, True, reals(0, 2))
    )


def scatters() -> Cases:
    table = reals(3, 2, 2)
    for index in (
        [[2], [0], [2]],
        [[1, 1]],
        [[[0, 1, 1]], [[2, 0, 0]]],
        [[3]],
        [[0, -1]],
        [2, 1],
        np.zeros((0, 2)),
    ):
        indices = ints(index)
        yield case("GatherNd", table, indices)
        updates = reals(*indices.shape[:-1], *table.shape[indices.shape[-1] :])
        for rows in (updates, reals(2, 2, 2)):
            yield case("ScatterNd", indices, rows, table.shape)
            yield from (
                case(f"TensorScatter{n}", table, indices, rows)
                for n in ("Add", "Sub", "Max", "Min", "Update")
            )
            for name in ("Add", "Sub", "Update") if indices.ndim > 1 else ():
                yield case(f"ResourceScatterNd{name}", table, indices, rows)
    yield case("GatherNd", table, ints(np.zeros((2, 0))))
    yield case("ScatterNd", [[1], [1]], [True, True], [3])
    for name, ids in product(("Sub", "Mul", "Div", "Max", "Min"), ([2, 0, 2], [3, 0, 0])):
        yield case(f"ResourceScatter{name}", table, ids, reals(3, 2, 2))
        yield case(f"ResourceScatter{name}", [7, -7, 9], ids, 2)
    yield case("ResourceScatterDiv", [7], [0], 0)
    for name, dtype, ids in product(
        ("Max", "Min", "Prod"), (*FLOATS, np.int32), ([2, -1, 2], [0, 3, 0])
    ):
        yield case(f"UnsortedSegment{name}", reals(3, 2, dtype=dtype), ids, 3)


def optimizers() -> Cases:
    names = "Momentum KerasMomentum Adagrad AdagradV2 Adadelta RMSProp"
    ops = [f"ResourceSparseApply{name}" for name in names.split()]
    ops += [
        f"ResourceApply{n}" for n in f"{names} Adam AdamWithAmsgrad AdaMax CenteredRMSProp".split()
    ]
    for op, flag, rows in product(ops, (False, True), (3, 2)):
        definition = op_def_registry.get(op)
        inputs = []
        for arg in definition.input_arg:
            value = (
                abs(reals(3, 2))
                if arg.type == tf.resource
                else np.float32(RANDOM.uniform(0.1, 0.9))
            )
            special = {
                "grad": reals(rows, 2),
                "indices": ints([2, 0, 1][:rows]),
                "mg": reals(3, 2) / 64,
            }
            inputs.append(special.get(arg.name, value))
        flags = {
            a.name: flag for a in definition.attr if a.name in ("use_nesterov", "update_slots")
        }
        yield case(op, *inputs, **flags)


def random_numbers() -> Cases:
    key, counter = ints([2**63 + 5], np.uint64), ints([2**64 - 2, 7], np.uint64)
    seeds = (ints([-1, 2]), ints([2**40, -3], np.int64), ints([1]))
    yield from (case("StatelessRandomGetKeyCounter", seed) for seed in seeds)
    for name in ("RandomUniform", "RandomNormal", "TruncatedNormal"):
        for dtype in ("float32", "float64", "float16", "bfloat16"):
            yield case(f"Stateless{name}V2", [7, 9], key, counter, 3, dtype=dtype)
        yield from (case(f"Stateless{name}", [5], seed) for seed in seeds)
        yield from (
            case(f"Stateless{name}V2", ints(s), key, counter, 1) for s in ([], [0, 2], [-1])
        )
        yield case(f"Stateless{name}V2", [2], key, counter, 2)
    for dtype, ends in product((np.int32, np.int64), ((-5, 9), (-(2**31), 2**31 - 1), (3, 3))):
        yield case("StatelessRandomUniformIntV2", [7], key, counter, 1, *ints(ends, dtype))
        yield case("StatelessRandomUniformInt", [7], seeds[0], *ints(ends, dtype))
    for dtype in ("int32", "uint32", "int64", "uint64"):
        yield case("StatelessRandomUniformFullIntV2", [7], key, counter, 1, dtype=dtype)
        yield case("StatelessRandomUniformFullInt", [7], seeds[0], dtype=dtype)
    for shape in ([9, 3], [3, 2]):
        yield case("StatelessRandomGammaV3", shape, key, counter, 1, [0.2, 1.0, 4.0])
        yield case("StatelessRandomGammaV2", shape, seeds[0], [0.2, 1.0, 4.0])


def images() -> Cases:
    image, sizes = reals(2, 5, 3, 2), ([2, 7], [1, 3], [11, 2], [0, 2])
    for size, (aligns, centers) in product(sizes, ((False, False), (True, False), (False, True))):
        attrs = {"align_corners": aligns, "half_pixel_centers": centers}
        for method in ("Bilinear", "Bicubic", "NearestNeighbor"):
            yield case(f"Resize{method}", image, size, **attrs)
            original = [5, 3] if method == "NearestNeighbor" else image
            if min(size) > 0:
                yield case(f"Resize{method}Grad", reals(2, *size, 2), original, **attrs)
    yield case("ResizeBilinear", abs(image * 50).astype(np.uint8), [4, 4])
    yield case("ResizeNearestNeighbor", image.astype(np.int64), [4, 4])
    kernels = "lanczos1 lanczos3 lanczos5 gaussian triangle keyscubic mitchellcubic"
    for kernel, antialias in product(kernels.split(), (False, True)):
        attrs, motion = {"kernel_type": kernel, "antialias": antialias}, ([0.6, 1.7], [0.3, -1.1])
        yield case("ScaleAndTranslate", image, [3, 6], *motion, **attrs)
        yield case("ScaleAndTranslateGrad", reals(2, 3, 6, 2), image, *motion, **attrs)
    for mode, method, count in product(
        ("CONSTANT", "NEAREST", "REFLECT", "WRAP"), ("NEAREST", "BILINEAR"), (1, 2, 3)
    ):
        transforms = reals(count, 8) * np.float32([1.1, 1.3, 4.1, 1.7, 0.9, 5.3, 0.03, 0.01])
        yield case(
            "ImageProjectiveTransformV3",
            image,
            transforms,
            [4, 5],
            0.5,
            interpolation=method,
            fill_mode=mode,
        )
    for op in ("RGBToHSV", "HSVToRGB"):
        yield from (
            case(op, x)
            for x in (abs(reals(9, 3)) / 2, np.round(reals(9, 3)), reals(0, 3), reals(2))
        )


def lists() -> Cases:
    def of(op: str, *inputs: Any, **attrs: Any) -> Case:
        takes_dtype = op in ("Reserve", "GetItem", "PopBack", "Stack", "Gather")
        dtype = {"element_dtype": "float32"} if takes_dtype else {}
        return case(f"TensorList{op}", *inputs, **dtype, **attrs)

    rows = of("FromTensor", reals(3, 2), [-1])
    sparse = of("SetItem", of("Reserve", -1, 3), 1, reals(2))
    stack = case("EmptyTensorList", [2], 1, element_dtype="float32")
    pushed = of("PushBack", stack, reals(2))
    makers = [
        rows,
        sparse,
        stack,
        pushed,
        of("PushBack", pushed, reals(2)),
        of("PopBack", rows, -1),
    ]
    makers += [
        of("Reserve", shape, size) for shape, size in ((-1, 2), ([2], 2), ([-1], 0), ([2], -1))
    ]
    makers += [
        of("FromTensor", x, shape)
        for x, shape in ((reals(0, 2), [2]), (1.0, -1), (reals(1, 2), [3]))
    ]
    makers += [of("Resize", rows, size) for size in (1, 4, -1)]
    makers += [
        of("SetItem", rows, 4, reals(2), resize_if_index_out_of_bounds=b) for b in (False, True)
    ]
    makers += [of("SetItem", rows, 0, x) for x in (reals(3), reals(2, 1), [1, 2])]
    makers += [of("ScatterV2", reals(2, 2), [2, 0], [2], size) for size in (-1, 4, 2)]
    makers += [
        of("ScatterIntoExistingList", sparse, reals(2, 2), [1, 0]),
        case("ZerosLike", sparse),
    ]
    makers += [case("AddN", sparse, other, sparse) for other in (rows, pushed)]
    for made in makers:
        yield from (of("Stack", made, shape) for shape in (-1, [2]))
        yield from (of("GetItem", made, index, -1) for index in (0, 2))
        yield of("Gather", made, [1, 0, 1], [2])
        yield of("Length", made)
        yield of("ElementShape", made, shape_type="int64")
    yield of("Stack", rows, -1, num_elements=2)
    yield case("TensorListGetItem", rows, 0, -1, element_dtype="int32")
    for optional in (case("OptionalFromValue", reals(2), 3), case("OptionalNone")):
        yield case("OptionalHasValue", optional)
        yield case(
            "OptionalGetValue", optional, output_types=["float32", "int32"], output_shapes=[[2], []]
        )


def solves() -> Cases:
    for adjoint, shape in product((False, True), ((2, 3, 3), (0, 0), (2, 3))):
        yield case("MatrixSolve", reals(*shape), reals(*shape[:-1], 2), adjoint=adjoint)
    yield case("MatrixSolve", [[0.0, 1.0], [2.0, 0.0]], reals(2, 1))
    yield case("MatrixSolve", [[1.0, 2.0], [2.0, 4.0]], reals(2, 1))
    yield case("MatrixSolve", reals(2, 3, 3), reals(3, 1))


def run_in_tensorflow(one: Case) -> list[Any]:
    """Gives the op's results, or else its variables' new values."""
    args = op_def_registry.get(one.op).input_arg
    values = [
        run_in_tensorflow(x)[0] if isinstance(x, Case) else tf.constant(x) for x in one.inputs
    ]
    variables = [tf.Variable(x) for x in values[: count_variables(one)]]
    values[: len(variables)] = [variable.handle for variable in variables]
    if args and (args[-1].number_attr or args[-1].type_list_attr):
        values[len(args) - 1 :] = [values[len(args) - 1 :]]
    function = getattr(tf.raw_ops, one.op)
    named = dict(zip(inspect.signature(function).parameters, values, strict=False))
    results = function(**named, **one.attrs)
    return variables or tf.nest.flatten(results)[: one.results]


def count_variables(one: Case) -> int:
    return sum(arg.type == tf.resource for arg in op_def_registry.get(one.op).input_arg)


def add_nodes(one: Case, name: str, graph: list[Any], feeds: dict[str, Any]) -> None:
    inputs = [f"{name}/{i}" for i in range(len(one.inputs))]
    for i, (node, x) in enumerate(zip(inputs, one.inputs, strict=True)):
        if isinstance(x, Case):
            add_nodes(x, node, graph, feeds)
            continue
        feeds[node] = literal(x)
        dtype = "resource" if i < count_variables(one) else feeds[node]["dtype"]
        graph.append({"name": node, "op": "Placeholder", "attrs": {"dtype": dtype}})
    graph.append({"name": name, "op": one.op, "inputs": inputs, "attrs": one.attrs})


def scenario_of(one: Case, name: str) -> dict[str, Any] | None:
    """None where TensorFlow has no kernel for the dtype."""
    graph: list[Any] = []
    feeds: dict[str, Any] = {}
    add_nodes(one, "op", graph, feeds)
    variables = count_variables(one)
    for i in range(variables):
        read = {"name": f"new{i}", "op": "ReadVariableOp", "inputs": [f"op/{i}", "^op"]}
        graph.append(read | {"attrs": {"dtype": feeds["op/0"]["dtype"]}})
    step: dict[str, Any] = {"do": "run", "feeds": feeds}
    try:
        results = [x.numpy() for x in run_in_tensorflow(one)]
    except (tf.errors.NotFoundError, tf.errors.UnimplementedError):
        return None
    except tf.errors.OpError:
        step["expect"] = {"error": {"code": "INVALID_ARGUMENT"}}
    else:
        outputs = {f"new{i}" if variables else f"op:{i}": literal(x) for i, x in enumerate(results)}
        has_16_bits = any(x.dtype in FLOATS[2:] for x in results)
        tolerance = {"rel": 2e-2, "abs": 1e-4} if has_16_bits else {"rel": 1e-4, "abs": 1e-5}
        step |= {"fetch": list(outputs), "tolerance": tolerance, "expect": {"outputs": outputs}}
    return {"name": name, "topology": "cpu-1", "graph": graph, "steps": [step]}


def record_kernels(path: Path) -> Path:
    families = (
        elementwise,
        convolutions,
        norms,
        rearrangements,
        counts,
        scatters,
        optimizers,
        random_numbers,
        images,
        lists,
        solves,
    )
    cases = [one for family in families for one in family()]
    scenarios = (scenario_of(one, f"{one.op} {number}") for number, one in enumerate(cases))
    path.write_text("".join(json.dumps(scenario) + "\n" for scenario in scenarios if scenario))
    return path

"""A training step for each of Keras's layers, activations, losses and optimizers."""

from collections.abc import Callable
from functools import partial
from typing import Any

from keras_steps import BATCH, Training, keras

L, K, M = keras.layers, keras.ops, keras.metrics
VECTOR, SEQUENCE, IMAGE, VOLUME = (4,), (6, 4), (6, 6, 3), (4, 4, 4, 2)
BY_RANK = {1: SEQUENCE, 2: IMAGE, 3: VOLUME}
Maker = Callable[[], Any]


def after_dense(make: Maker, shape: tuple[int, ...], inputs: int = 1, **options: Any) -> Training:
    """A dense layer comes first, so that the layer's gradient is needed."""

    def body(x: Any) -> Any:
        features = [L.Dense(shape[-1])(x) for _ in range(inputs)]
        return make()(features if inputs > 1 else features[0])

    return Training(body, shape, **options)


def spatial_layers(rank: int) -> dict[str, Maker]:
    arguments: dict[str, tuple[Any, ...]] = {
        "Conv{}D": (2, 3, 2, "same"),
        "Conv{}DTranspose": (2, 3, 2, "same"),
        "SeparableConv{}D": (2, 2),
        "DepthwiseConv{}D": (2, 1, "same", 2),
        "MaxPooling{}D": (3, 2, "same"),
        "AveragePooling{}D": (3, 2, "same"),
        "AdaptiveMaxPooling{}D": (3,),
        "AdaptiveAveragePooling{}D": (3,),
        "GlobalMaxPooling{}D": (),
        "GlobalAveragePooling{}D": (),
        "Cropping{}D": (1,),
        "ZeroPadding{}D": (1,),
        "UpSampling{}D": (2,),
        "SpatialDropout{}D": (0.3,),
    }
    named = {pattern.format(rank): values for pattern, values in arguments.items()}
    return {name: partial(getattr(L, name), *named[name]) for name in named if hasattr(L, name)}


def self_attention(make: Maker, **options: Any) -> Maker:
    return lambda: lambda x: make()(x, x, **options)


SEQUENCE_LAYERS: dict[str, Maker] = {
    "Dense_lora": lambda: L.Dense(3, lora_rank=2),
    "Dense_regularized": lambda: L.Dense(
        3, kernel_regularizer="L1L2", activity_regularizer="l2", kernel_constraint="max_norm"
    ),
    "Dense_orthogonal": lambda: L.Dense(
        3, kernel_regularizer="orthogonal_regularizer", kernel_constraint="unit_norm"
    ),
    "EinsumDense": lambda: L.EinsumDense("abc,cde->abde", (6, 2, 2), bias_axes="de"),
    "Conv1D_causal": lambda: L.Conv1D(2, 2, padding="causal", dilation_rate=2),
    "Conv1D_groups": lambda: L.Conv1D(4, 2, groups=2),
    "LSTM": lambda: L.LSTM(3, return_sequences=True, dropout=0.2, recurrent_dropout=0.2),
    "GRU": lambda: L.GRU(3, go_backwards=True),
    "GRU_unrolled": lambda: L.GRU(3, reset_after=False, unroll=True),
    "SimpleRNN": lambda: L.SimpleRNN(3, stateful=True),
    "StackedRNNCells": lambda: L.RNN([L.LSTMCell(2), L.GRUCell(2)]),
    "Bidirectional": lambda: L.Bidirectional(L.LSTM(2, return_sequences=True)),
    "TimeDistributed": lambda: L.TimeDistributed(L.Dense(2)),
    "Masking": lambda: lambda x: L.GRU(2)(L.Masking()(x)),
    "MultiHeadAttention": self_attention(
        lambda: L.MultiHeadAttention(2, 2, dropout=0.2), use_causal_mask=True
    ),
    "GroupQueryAttention": self_attention(lambda: L.GroupQueryAttention(2, 4, 2)),
    "BatchNormalization": L.BatchNormalization,
    "LayerNormalization": L.LayerNormalization,
    "GroupNormalization": lambda: L.GroupNormalization(2),
    "RMSNormalization": L.RMSNormalization,
    "UnitNormalization": L.UnitNormalization,
    "SpectralNormalization": lambda: L.SpectralNormalization(L.Dense(3)),
    "Normalization": lambda: L.Normalization(mean=1.0, variance=2.0),
    "Dropout": lambda: L.Dropout(0.3),
    "AlphaDropout": lambda: L.AlphaDropout(0.3),
    "GaussianDropout": lambda: L.GaussianDropout(0.3),
    "GaussianNoise": lambda: L.GaussianNoise(0.3),
    "ActivityRegularization": lambda: L.ActivityRegularization(0.1, 0.1),
    "PReLU": L.PReLU,
    "ELU": lambda: L.ELU(0.5),
    "LeakyReLU": L.LeakyReLU,
    "ReLU": lambda: L.ReLU(1.0, 0.1, 0.2),
    "Softmax": lambda: L.Softmax(1),
    "glu": lambda: keras.activations.glu,
    "Permute": lambda: L.Permute((2, 1)),
    "RepeatVector": lambda: lambda x: L.RepeatVector(2)(L.Reshape((-1,))(x)),
}
MERGING_LAYERS: dict[str, Maker] = {
    **{name: getattr(L, name) for name in ("Add", "Subtract", "Multiply", "Average", "Maximum")},
    **{name: getattr(L, name) for name in ("Minimum", "Concatenate", "AdditiveAttention")},
    "Attention": lambda: L.Attention(use_scale=True, dropout=0.2),
    "Dot": lambda: L.Dot(2, normalize=True),
}
IMAGE_LAYERS: dict[str, Maker] = {
    "Conv2D_dilated": lambda: L.Conv2D(2, 2, dilation_rate=2, padding="same"),
    "DepthwiseConv2D_dilated": lambda: L.DepthwiseConv2D(2, dilation_rate=2),
    "UpSampling2D_bilinear": lambda: L.UpSampling2D(interpolation="bilinear"),
    "UpSampling2D_bicubic": lambda: L.UpSampling2D(interpolation="bicubic"),
    "UpSampling2D_lanczos3": lambda: L.UpSampling2D(interpolation="lanczos3"),
    "Resizing": lambda: L.Resizing(4, 5),
    "Resizing_nearest": lambda: L.Resizing(4, 9, "nearest"),
    "Rescaling": lambda: L.Rescaling(0.5, 1),
    "CenterCrop": lambda: L.CenterCrop(4, 4),
    "ConvLSTM1D": lambda: L.ConvLSTM1D(2, 2),
}
# These augment the input itself, and most have no gradient.
AUGMENTATIONS: dict[str, tuple[Any, ...]] = {
    "RandomFlip": (),
    "RandomCrop": (4, 4),
    "RandomRotation": (0.2,),
    "RandomTranslation": (0.2, 0.2),
    "RandomZoom": (0.2,),
    "RandomShear": (0.2, 0.2),
    "RandomBrightness": (0.2, (-3, 3)),
    "RandomContrast": (0.2, (-3, 3)),
    "RandomGrayscale": (),
    "RandomInvert": (0.5, (-3, 3)),
    "RandomHue": (0.2, (-3, 3)),
    "RandomSaturation": (0.2, (-3, 3)),
    "RandomSharpness": (0.5, (-3, 3)),
    "RandomGaussianBlur": (1.0, 3, 1.0, (-3, 3)),
    "RandomErasing": (),
    "AutoContrast": ((-3, 3),),
    "Solarization": (0.1, 0.5, (-3, 3)),
    "MixUp": (),
    "AugMix": ((-3, 3), 1, 1),
    "RandAugment": ((-3, 3),),
    "ContrastLimitedAdaptiveHistogramEqualization": ((-3, 3), 4.0, (2, 2)),
    "CutMix": (),
    "RandomPosterization": (4, (-3, 3)),
    "RandomColorDegeneration": (0.5, (-3, 3)),
    "RandomColorJitter": ((-3, 3), 0.2, 0.2, 0.2, 0.2),
    "RandomPerspective": (),
    "RandomElasticTransform": (),
    "Equalization": ((-3, 3), 8),
}
INTEGER_LAYERS: dict[str, Maker] = {
    "Embedding": lambda: L.Embedding(7, 3),
    "Embedding_masked": lambda: lambda x: L.LSTM(2)(L.Embedding(7, 3, mask_zero=True)(x)),
    "ReversibleEmbedding": lambda: L.ReversibleEmbedding(7, 3),
    "CategoryEncoding_one_hot": lambda: L.CategoryEncoding(7, "one_hot"),
    "CategoryEncoding_multi_hot": lambda: L.CategoryEncoding(7, "multi_hot"),
    "CategoryEncoding_count": lambda: L.CategoryEncoding(7, "count"),
}
# What custom layers are made of.
OPERATIONS: dict[str, Callable[[Any], Any]] = {
    "sort": lambda x: K.sort(x) + K.cast(K.argsort(x), "float32"),
    "statistics": lambda x: K.std(x, 1) + K.var(x, 1) + K.prod(x, 1) + K.logsumexp(x, 1),
    "median": lambda x: K.median(x, 1) + K.min(x, 1) + K.norm(x, axis=1),
    "clip": lambda x: K.clip(x, -0.5, 0.5) + K.round(x) + K.nan_to_num(x) + K.arctan2(x, 2.0),
    "repeat": lambda x: K.flip(K.repeat(x, 2, 1), 1) + K.tile(x, (1, 2, 1)),
    "take": lambda x: K.take(x, [0, 3, 3], 1) + K.diff(x, axis=1)[:, ::2],
    "diagonal": lambda x: K.diagonal(x, 0, 1, 2) + K.trace(x, 0, 1, 2)[:, None],
    "cumprod": lambda x: K.cumprod(K.triu(x) + 1, 2) + K.linspace(0.0, 1.0, 4),
    "segments": lambda x: (
        K.segment_max(x, K.arange(4), 4) + K.segment_sum(x, K.array([0, 0, 1, 3]), sorted=True)
    ),
    "updates": lambda x: K.scatter_update(x, [[0, 0, 0]], [1.0]),
    "attention": lambda x: K.dot_product_attention(*[x[:, :, None]] * 3, is_causal=True),
    "tensordot": lambda x: K.tensordot(x, x[0], [[1], [0]]) + K.outer(x[0, 0], x[0, 1]),
}
OPTIMIZER_OPTIONS: dict[str, dict[str, Any]] = {
    "SGD": {"momentum": 0.9, "nesterov": True, "clipnorm": 0.1},
    "Adam": {"amsgrad": True, "global_clipnorm": 0.1, "use_ema": True},
    "RMSprop": {"centered": True, "momentum": 0.5, "clipvalue": 0.1, "weight_decay": 0.1},
    "Adagrad": {"gradient_accumulation_steps": 2},
}


def subclasses(module: Any, base: type) -> dict[str, Any]:
    found = {name: getattr(module, name) for name in dir(module)}
    return {
        n: c for n, c in found.items() if isinstance(c, type) and issubclass(c, base) and c != base
    }


def dense(x: Any) -> Any:
    return L.Dense(4, "tanh")(x)


def applying(make: Maker) -> Callable[[Any], Any]:
    return lambda x: make()(x)


def layers() -> dict[str, Training]:
    steps = {name: after_dense(make, SEQUENCE) for name, make in SEQUENCE_LAYERS.items()}
    steps |= {name: after_dense(make, SEQUENCE, 2) for name, make in MERGING_LAYERS.items()}
    steps |= {name: after_dense(make, IMAGE) for name, make in IMAGE_LAYERS.items()}
    for rank, shape in BY_RANK.items():
        steps |= {name: after_dense(make, shape) for name, make in spatial_layers(rank).items()}
    for name, arguments in AUGMENTATIONS.items():
        steps[name] = Training(applying(partial(getattr(L, name), *arguments)), IMAGE)
    steps |= {name: Training(applying(make), (5,), 7) for name, make in INTEGER_LAYERS.items()}
    steps["ConvLSTM3D"] = after_dense(lambda: L.ConvLSTM3D(1, 2), (2, 3, 3, 3, 1))
    steps["ConvLSTM2D"] = after_dense(lambda: L.ConvLSTM2D(2, 2), VOLUME)
    steps["Discretization"] = Training(
        applying(lambda: L.Discretization([-1, 0, 1], output_mode="one_hot"))
    )
    return steps


def activations() -> dict[str, Training]:
    names = [name for name in dir(keras.activations) if not name.startswith("_")]
    others = ("get", "serialize", "deserialize", "threshold", "glu")
    return {
        f"activation_{name}": after_dense(partial(L.Activation, name), VECTOR)
        for name in names
        if name not in others
    }


def losses() -> dict[str, Training]:
    steps = {}
    for name, loss in subclasses(keras.losses, keras.losses.Loss).items():
        is_sparse = name.startswith("Sparse") or name in (
            "Circle",
            "CategoricalGeneralizedCrossEntropy",
        )
        activation = "sigmoid" if name.startswith("Binary") else "softmax"
        if name != "CTC":
            steps[name] = Training(
                dense, loss=loss, has_one_hot_labels=not is_sparse, activation=activation
            )
    return steps


def optimizers() -> dict[str, Training]:
    makers = subclasses(keras.optimizers, keras.optimizers.Optimizer)
    makers |= {f"{n}_options": partial(makers[n], **o) for n, o in OPTIMIZER_OPTIONS.items()}
    makers["LossScaleOptimizer"] = lambda: keras.optimizers.LossScaleOptimizer(makers["SGD"]())
    makers.pop("MultiOptimizer", None)
    schedules = keras.optimizers.schedules
    rates = {
        "CosineDecay": schedules.CosineDecay(0.1, 10, warmup_target=0.2, warmup_steps=2),
        "CosineDecayRestarts": schedules.CosineDecayRestarts(0.1, 10),
        "ExponentialDecay": schedules.ExponentialDecay(0.1, 10, 0.5, staircase=True),
        "PiecewiseConstantDecay": schedules.PiecewiseConstantDecay([1, 2], [0.3, 0.2, 0.1]),
        "PolynomialDecay": schedules.PolynomialDecay(0.1, 10, cycle=True),
    }
    makers |= {name: partial(keras.optimizers.SGD, rate) for name, rate in rates.items()}
    # An embedding's gradient is sparse, and that of the last layer is dense.
    embed = applying(INTEGER_LAYERS["Embedding"])
    return {name: Training(embed, (5,), 7, optimizer=make) for name, make in makers.items()}


def metrics() -> list[Any]:
    return [
        M.AUC(),
        M.Precision(top_k=2),
        M.Recall(),
        M.F1Score("macro"),
        M.R2Score(),
        M.OneHotMeanIoU(3),
        M.TopKCategoricalAccuracy(2),
        M.RootMeanSquaredError(),
        M.PrecisionAtRecall(0.5),
    ]


def ctc(labels: Any, scores: Any) -> Any:
    frames = K.stack([scores, scores * scores, -scores], 1)
    return keras.losses.CTC()(labels[:, None] % 2 + 1, frames)


def operations() -> dict[str, Training]:
    steps = {}
    for name, function in OPERATIONS.items():
        shape = tuple(function(K.ones((BATCH, *SEQUENCE))).shape[1:])
        steps[f"ops_{name}"] = after_dense(partial(L.Lambda, function, shape), SEQUENCE)
    return steps


def settings() -> dict[str, Training]:
    return {
        "train_step": Training(
            dense, metrics=lambda: ["accuracy", "sparse_top_k_categorical_accuracy"]
        ),
        "metrics": Training(
            dense,
            loss=keras.losses.MeanSquaredError,
            has_one_hot_labels=True,
            activation="softmax",
            metrics=metrics,
        ),
        "CTC": Training(dense, loss=lambda: ctc),
        "mirrored": after_dense(
            lambda: L.BatchNormalization(synchronized=True), VECTOR, is_mirrored=True
        ),
        "mirrored_Embedding": Training(
            applying(INTEGER_LAYERS["Embedding"]), (5,), 7, is_mirrored=True
        ),
    }


SURVEY = layers() | activations() | losses() | optimizers() | operations() | settings()

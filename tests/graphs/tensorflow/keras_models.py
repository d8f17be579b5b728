"""Small versions of models that people train, each with its own loss and optimizer."""

from functools import partial
from typing import Any

from keras_steps import Training, keras, tf

L, K, OPTIMIZERS = keras.layers, keras.ops, keras.optimizers


def chain(x: Any, *layers: Any) -> Any:
    for layer in layers:
        x = layer(x)
    return x


def resnet(x: Any) -> Any:
    x = chain(
        x, L.ZeroPadding2D(1), L.Conv2D(4, 3, 2, use_bias=False), L.BatchNormalization(), L.ReLU()
    )
    x = L.MaxPooling2D(3, 2, "same")(x)
    branch = chain(x, L.Conv2D(4, 3, padding="same", activation="relu"), L.Conv2D(4, 1))
    return L.GlobalAveragePooling2D()(L.ReLU()(x + branch))


def mobilenet(x: Any) -> Any:
    x = chain(
        x, L.Conv2D(6, 1), L.ReLU(6.0), L.DepthwiseConv2D(3, 2, "same", activation="hard_swish")
    )
    gate = chain(x, L.GlobalAveragePooling2D(keepdims=True), L.Dense(6, "hard_sigmoid"))
    return L.SeparableConv2D(3, 2)(x * gate)


def unet(x: Any) -> Any:
    skip = L.Conv2D(2, 3, padding="same", activation="elu")(x)
    low = chain(
        skip, L.AveragePooling2D(2), L.Conv2D(4, 3, padding="same"), L.GroupNormalization(2)
    )
    ups = [L.Conv2DTranspose(2, 2, 2)(low), L.UpSampling2D(interpolation="bilinear")(low)]
    return L.Conv2D(1, 1)(L.Concatenate()([skip, *ups]))


def convnext(x: Any) -> Any:
    x = L.Conv2D(4, 2, 2)(x)
    branch = chain(
        x, L.Conv2D(4, 3, padding="same", groups=4), L.LayerNormalization(), L.Dense(4, "gelu")
    )
    return x + L.Dropout(0.2, noise_shape=(None, 1, 1, 1))(branch)


def transformer(x: Any) -> Any:
    x = L.Embedding(9, 4, mask_zero=True)(x)
    attended = L.MultiHeadAttention(2, 2, use_bias=False, dropout=0.1)(x, x, use_causal_mask=True)
    x = L.LayerNormalization()(x + attended)
    return L.GlobalAveragePooling1D()(x + L.Dense(4)(L.Dense(8, "gelu")(x)))


def llama(x: Any) -> Any:
    x = L.RMSNormalization()(L.Embedding(9, 4)(x))
    first, second = K.split(x, 2, axis=-1)
    angles = K.reshape(K.arange(10, dtype="float32"), (5, 2))
    x = K.concatenate([first * K.cos(angles), second * K.sin(angles)], -1)
    x = x + L.GroupQueryAttention(2, 4, 2, use_bias=False)(x, x, use_causal_mask=True)
    return L.Dense(4)(L.Dense(6, "silu")(x) * L.Dense(6)(x))


def swin(x: Any) -> Any:
    x = K.roll(L.Dense(4)(K.image.extract_patches(x, 2)), (1, -1), (1, 2))
    x = L.Reshape((-1, 4))(x)
    scores = K.softmax(K.tril(K.einsum("bid,bjd->bij", x, x)))
    return K.matmul(scores, x)


def experts(x: Any) -> Any:
    weights, chosen = K.top_k(L.Dense(4, "softmax")(x), 2)
    outputs = K.stack([L.Dense(3, "relu")(x) for _ in range(4)], 1)
    picked = K.take_along_axis(outputs, K.expand_dims(chosen, -1), 1)
    return K.sum(picked * K.expand_dims(weights, -1), 1)


def translator(x: Any) -> Any:
    words = L.Embedding(9, 3, mask_zero=True)(x)
    memory, *state = L.LSTM(3, return_sequences=True, return_state=True)(words)
    decoded = L.LSTM(3, return_sequences=True)(words, initial_state=state)
    return L.GlobalMaxPooling1D()(L.AdditiveAttention()([decoded, memory]))


def tagger(x: Any) -> Any:
    recurrent = L.Bidirectional(L.GRU(2, return_sequences=True, recurrent_dropout=0.2))
    return chain(x, L.Conv1D(3, 2), L.SpatialDropout1D(0.2), recurrent, L.SimpleRNN(2))


def wavenet(x: Any) -> Any:
    for rate in (1, 2, 4):
        halves = [
            L.Conv1D(2, 2, padding="causal", dilation_rate=rate, activation=a)
            for a in ("tanh", "sigmoid")
        ]
        x = x + halves[0](x) * halves[1](x)
    return K.cumsum(x, 1)


def recommender(x: Any) -> Any:
    table = L.Embedding(9, 3, embeddings_regularizer="l2")
    fields = K.concatenate([table(x[:, :2]), L.Embedding(9, 3)(x[:, 2:])], 1)
    return L.Dot(2)([fields, fields])


class Latent(L.Layer):
    def __init__(self) -> None:
        super().__init__()
        self.seeds = keras.random.SeedGenerator(3)

    def call(self, mean: Any, log_variance: Any) -> Any:
        self.add_loss(K.mean(K.square(mean) + K.exp(log_variance) - log_variance))
        noise = keras.random.truncated_normal(K.shape(mean), seed=self.seeds)
        return mean + noise * K.exp(log_variance / 2)


def autoencoder(x: Any) -> Any:
    x = chain(x, L.Dense(5, "selu"), L.AlphaDropout(0.2))
    return L.Dense(4, "softplus")(Latent()(L.Dense(2)(x), L.Dense(2)(x)))


def discriminator(x: Any) -> Any:
    convolution = L.SpectralNormalization(L.Conv2D(3, 3, 2, "same"))
    return chain(x, L.GaussianNoise(0.1), convolution, L.LeakyReLU(0.2))


def upscaler(x: Any) -> Any:
    padded = K.pad(L.Conv2D(2, 1)(x), [(0, 0), (1, 1), (2, 1), (0, 0)], "reflect")
    shuffle = L.Lambda(lambda y: tf.nn.depth_to_space(y, 2))
    return chain(padded, L.Conv2D(4, 3), L.PReLU(shared_axes=[1, 2]), shuffle, L.Cropping2D(3))


def video(x: Any) -> Any:
    x = chain(x, L.Conv3D(2, 2, padding="same", activation="mish"), L.MaxPooling3D((1, 2, 2)))
    return L.ConvLSTM2D(2, 2)(x)


def augmented(x: Any) -> Any:
    x = chain(x, L.RandomFlip(), L.RandomRotation(0.1), L.RandomZoom(0.2), L.Resizing(5, 4))
    return L.Conv2D(2, 3, activation="relu")(x)


def control_flow(x: Any) -> Any:
    def branch(y: Any) -> Any:
        return tf.cond(tf.reduce_max(y) > 0, lambda: tf.tanh(y * y), lambda: tf.exp(-y))

    def recur(rows: Any) -> Any:
        return tf.map_fn(lambda row: tf.scan(lambda a, b: tf.sin(a) * b, row), rows)

    return chain(x, L.Dense(3), L.Lambda(branch, (3,)), L.Lambda(recur, (3,)))


def fused_norm(x: Any) -> Any:
    def normalize(y: Any) -> Any:
        return tf.compat.v1.nn.fused_batch_norm(y, y[0, 0, 0], y[1, 1, 1])[0]

    return chain(x, L.Conv2D(2, 3, use_bias=False), L.Lambda(normalize))


def perceptron(x: Any) -> Any:
    return chain(x, L.Dense(6, use_bias=False), L.BatchNormalization(), L.ReLU(), L.Dropout(0.2))


def scaled_sgd() -> Any:
    return OPTIMIZERS.LossScaleOptimizer(OPTIMIZERS.SGD(0.1), initial_scale=128.0)


IMAGES, WORDS = (6, 6, 3), {"shape": (5,), "vocabulary": 9}
ONE_HOT: dict[str, Any] = {"has_one_hot_labels": True, "activation": "softmax"}
LOSSES = keras.losses
SMOOTHED = partial(LOSSES.CategoricalCrossentropy, label_smoothing=0.1)

MODELS = {
    "resnet": Training(
        resnet, (8, 8, 3), optimizer=partial(OPTIMIZERS.SGD, 0.1, 0.9), metrics=lambda: ["accuracy"]
    ),
    "mobilenet": Training(
        mobilenet, IMAGES, loss=SMOOTHED, optimizer=OPTIMIZERS.RMSprop, **ONE_HOT
    ),
    "unet": Training(unet, (4, 4, 1), loss=LOSSES.Dice, takes_any_batch=True, **ONE_HOT),
    "convnext": Training(convnext, IMAGES, optimizer=OPTIMIZERS.AdamW),
    "transformer": Training(
        transformer,
        optimizer=partial(OPTIMIZERS.Adam, global_clipnorm=1.0),
        takes_any_batch=True,
        **WORDS,
    ),
    "llama": Training(llama, optimizer=OPTIMIZERS.Adafactor, **WORDS),
    "swin": Training(swin, IMAGES, optimizer=OPTIMIZERS.Lamb),
    "experts": Training(experts, optimizer=OPTIMIZERS.Lion),
    "translator": Training(translator, takes_any_batch=True, **WORDS),
    "tagger": Training(tagger, (5, 2), loss=LOSSES.CategoricalFocalCrossentropy, **ONE_HOT),
    "wavenet": Training(wavenet, (7, 2), loss=LOSSES.Huber, optimizer=OPTIMIZERS.Adamax, **ONE_HOT),
    "recommender": Training(recommender, optimizer=partial(OPTIMIZERS.Ftrl, 0.1), **WORDS),
    "autoencoder": Training(
        autoencoder, loss=LOSSES.KLDivergence, optimizer=OPTIMIZERS.Adadelta, **ONE_HOT
    ),
    "discriminator": Training(discriminator, IMAGES, loss=LOSSES.SquaredHinge, **ONE_HOT),
    "upscaler": Training(upscaler, IMAGES, loss=LOSSES.LogCosh, **ONE_HOT),
    "video": Training(video, (3, 4, 4, 1), optimizer=partial(OPTIMIZERS.Adagrad, 0.1)),
    "augmented": Training(augmented, IMAGES, optimizer=OPTIMIZERS.Nadam),
    "control_flow": Training(control_flow),
    "fused_norm": Training(fused_norm, IMAGES),
    "mirrored_adam": Training(perceptron, optimizer=OPTIMIZERS.Adam, is_mirrored=True),
    "mirrored_scaled": Training(perceptron, optimizer=scaled_sgd, is_mirrored=True),
    "mixed_bfloat16": Training(perceptron, policy="mixed_bfloat16"),
    "mixed_float16": Training(perceptron, optimizer=scaled_sgd, policy="mixed_float16"),
}

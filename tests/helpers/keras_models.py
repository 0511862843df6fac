"""One small network in Keras, with the habits of several ports. It runs in Keras 2 and 3, and uses nothing of ours.

The files in tests/data/faults/checkpoints/keras-2 were written by running it with TensorFlow 2.15.
"""

import sys
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf
from keras import layers

IMAGE = np.random.default_rng(0).integers(0, 256, (32, 48, 3), np.uint8)


def conv_section(activation, stride=1, groups=1):
    return (
        f"[convolutional]\nfilters=8\nsize=3\nstride={stride}\npad=1\ngroups={groups}\n"
        f"batch_normalize=1\nactivation={activation}\n"
    )


CFG = (
    "[net]\nwidth=48\nheight=32\nchannels=3\n"
    + conv_section("leaky", stride=2)
    + conv_section("relu6", groups=8)
    + conv_section("mish")
    + "[shortcut]\nfrom=-3\nactivation=linear\n[maxpool]\nsize=2\nstride=2\n"
    + conv_section("leaky")
    + "[upsample]\nstride=2\n[route]\nlayers=-1,3\n"
    + "[convolutional]\nfilters=14\nactivation=linear\n[yolo]\nclasses=2\nnum=2\nanchors=6,8, 12,9\nmask=0,1\n"
)


def block(x, name, **keywords):
    return layers.BatchNormalization(name=f"{name}_norm")(layers.Conv2D(8, 3, use_bias=False, name=name, **keywords)(x))


def backbone(x, habit):
    if habit == "same":
        x = block(x, "stem", strides=2, padding="same")
    else:
        x = block(layers.ZeroPadding2D(((1, 0), (1, 0)))(x), "stem", strides=2)
    stem = layers.LeakyReLU(0.3 if habit == "slope" else 0.1)(x)
    x = layers.DepthwiseConv2D(3, padding="same", use_bias=False, name="spatial")(stem)
    x = layers.ReLU(6.0)(layers.BatchNormalization(name="spatial_norm")(x))
    x = block(x, "mixing", padding="same")
    if habit == "ops":
        return x * tf.math.tanh(tf.math.softplus(x)) + stem
    return layers.Add()([layers.Activation("mish")(x), stem])


def upsampled(x, habit):
    if habit == "ops":
        return tf.image.resize(x, (16, 24))
    if habit == "lambda":
        return layers.Lambda(lambda y: tf.repeat(tf.repeat(y, 2, 1), 2, 2), output_shape=(16, 24, 8), name="up")(x)
    return layers.UpSampling2D(interpolation=habit if habit in ("bilinear", "bicubic") else "nearest", name="up")(x)


def save(path, habit="plain"):
    """Returns the raw head for IMAGE."""
    pixels = keras.Input(IMAGE.shape)
    x = layers.Rescaling(1 / 255)(pixels) if habit == "rescaling" else pixels
    if habit == "nested":
        inner = keras.Input(IMAGE.shape)
        fine = keras.Model(inner, backbone(inner, habit), name="trunk")(x)
    else:
        fine = backbone(x, habit)
    x = layers.LeakyReLU(0.1)(block(layers.MaxPooling2D()(fine), "coarse", padding="same"))
    x = layers.Concatenate()([upsampled(x, habit), fine])
    model = keras.Model(pixels, layers.Conv2D(14, 1, name="predict_conv_1" if habit == "david8862" else "last")(x))
    random = np.random.default_rng(1)
    for layer_weights in model.weights:
        if len(layer_weights.shape) == 1:
            layer_weights.assign(random.uniform(0.05, 0.6, layer_weights.shape).astype(np.float32))
        else:
            layer_weights.assign(random.normal(0, 0.15, layer_weights.shape).astype(np.float32))
    model.save(str(path))
    return np.asarray(model(IMAGE[None].astype(np.float32) / (1 if habit == "rescaling" else 255)))[0]


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    np.savez_compressed(
        folder / "heads.npz", **{habit: save(folder / f"{habit}.h5", habit) for habit in ("ops", "nested")}
    )

"""Saves a small Keras model in two forms, with some inputs and its outputs, for docs/porting.md."""

import keras
import numpy as np
from keras import layers

images = keras.Input((8, 8, 3))
x = layers.Conv2D(6, 3, name="conv")(images)
x = layers.BatchNormalization(name="norm")(x)
x = layers.GlobalAveragePooling2D()(layers.ReLU()(x))
x = layers.Dense(6, activation="relu", name="hidden")(x)
model = keras.Model(images, layers.Dense(2, name="head")(x))

random = np.random.default_rng(0)
for weight in model.weights:  # In place of training.
    least = 0.5 if weight.name == "moving_variance" else -1
    weight.assign(random.uniform(least, 1, weight.shape))

model.save("net.keras")
model.export("saved_model", verbose=False)
inputs = random.standard_normal((4, 8, 8, 3), "float32")
np.savez("check.npz", inputs=inputs, outputs=model(inputs))

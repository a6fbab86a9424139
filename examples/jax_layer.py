"""Runs one small layer in the given type, for docs/dumps.md: python jax_layer.py bfloat16"""

import sys

import jax
import jax.numpy as jnp
import numpy as np


@jax.jit
def layer(x, weights):
    return jnp.tanh(x @ weights) * x[:, :1]


random, dtype = np.random.default_rng(0), jnp.dtype(sys.argv[1])
x, weights = random.standard_normal((64, 256)), random.standard_normal((256, 128)) / 16
x[40:44] *= 8  # A few outliers, as real activations have.
layer(x.astype(dtype), weights.astype(dtype)).block_until_ready()

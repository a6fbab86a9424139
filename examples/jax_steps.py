"""Calls one function three times, for docs/dumps.md. With --drift, the second call is wrong."""

import functools
import sys

import jax
import jax.numpy as jnp
import numpy as np


@functools.partial(jax.jit, static_argnames="scale")
def step(params, x, scale):
    return scale * jnp.tanh(x @ params["w1"] + params["b1"])


random = np.random.default_rng(0)
params = {"w1": random.standard_normal((8, 8), "f4"), "b1": random.standard_normal(8, "f4")}
x = random.standard_normal((4, 8), "f4")
for call in (1, 2, 3):
    x = step(params, x, 1.01 if call == 2 and "--drift" in sys.argv else 1.0).block_until_ready()

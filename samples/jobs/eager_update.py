"""The optimizer runs outside `jit`, on many small arrays."""

from typing import Any

import jax
import jax.numpy as jnp
from loop import FIXED, WIDTH, batch, drive, loss_of, weights

layers, x = weights(), batch()
biases = [jnp.zeros(WIDTH) for _ in range(100)]
moments = list(biases)
gradients_of = jax.jit(jax.grad(lambda biases, layers, x: loss_of(layers, x + sum(biases))))


def update(biases: Any, moments: Any, gradients: Any) -> Any:
    moments = [0.9 * m + 0.1 * g * g for m, g in zip(moments, gradients, strict=True)]  # mistake
    steps = [g / (jnp.sqrt(m) + 1e-8) for m, g in zip(moments, gradients, strict=True)]  # mistake
    return [b - 0.01 * s for b, s in zip(biases, steps, strict=True)], moments  # mistake


apply = jax.jit(update) if FIXED else update


def step(_: int) -> Any:
    global biases, moments
    biases, moments = apply(biases, moments, gradients_of(biases, layers, x))
    return biases[0]


drive(step)

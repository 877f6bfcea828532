"""The step's number is static, so that each step is a new program."""

from functools import partial
from typing import Any

import jax
from loop import FIXED, batch, drive, train_step, weights

layers, x = weights(), batch()


@partial(jax.jit, static_argnames=() if FIXED else "number")
def decay(layers: Any, number: int) -> Any:
    return [w * (1 - 1e-4 / (1 + number)) for w in layers]


def step(number: int) -> Any:
    global layers
    layers, loss = train_step(layers, x)
    layers = decay(layers, number)  # mistake
    return loss


drive(step, 24)

"""All activations go to the host, for one statistic."""

from typing import Any

import jax
import numpy as np
from loop import FIXED, batch, drive, forward, weights

layers, x, peaks = weights(), batch(), []


@jax.jit
def evaluate(layers: Any, x: jax.Array) -> jax.Array:
    out = forward(layers, x)
    return out.max() if FIXED else out


def step(_: int) -> Any:
    out = evaluate(layers, x)
    if FIXED:
        peaks.append(out)
    else:
        peaks.append(np.asarray(out)[0].max())  # mistake
    return peaks[-1]


drive(step, 24)

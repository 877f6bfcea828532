"""Each batch's rows are chosen in Python."""

import random
from typing import Any

import jax
import numpy as np
from loop import FIXED, ROWS, SMALL, batch, drive, train_step, weights

layers, table, rng = weights(), batch(), np.random.default_rng(0)
DRAWS = 150_000 if SMALL else 4 * ROWS


@jax.jit
def step_on_rows(layers: Any, table: jax.Array, rows: jax.Array) -> Any:
    return train_step(layers, table[rows])


def step(_: int) -> Any:
    global layers
    if FIXED:
        rows = rng.integers(ROWS, size=ROWS, dtype=np.int32)
    else:
        rows = np.array([random.randrange(ROWS) for _ in range(DRAWS)][:ROWS], np.int32)  # mistake
    layers, loss = step_on_rows(layers, table, rows)
    return loss


drive(step)

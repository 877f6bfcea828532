"""The same batch goes to the device in each step."""

from typing import Any

import jax
import numpy as np
from loop import FIXED, batch, drive, train_step, weights

layers, x = weights(), batch()
on_host = np.array(x)


def step(_: int) -> Any:
    global layers
    given = x if FIXED else jax.device_put(on_host)  # mistake
    layers, loss = train_step(layers, given)
    return loss.block_until_ready()


drive(step, 24)

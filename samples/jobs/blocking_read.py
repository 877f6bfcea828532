"""The loss is read at once, so nothing that the host does overlaps a step."""

import time
from typing import Any

from loop import FIXED, batch, drive, train_step, weights

layers, x, losses = weights(), batch(), []


def step(number: int) -> Any:
    global layers
    time.sleep(0.003)  # It stands for reading a batch from a disk.
    layers, loss = train_step(layers, x)
    losses.append(loss)
    if FIXED:
        float(losses[max(number - 1, 0)])
    else:
        float(loss)  # mistake
    return loss


drive(step)

"""The data is on the device, and the loss is read a step late."""

from typing import Any

from loop import batch, drive, train_step, weights

layers, x, losses = weights(), batch(), []


def step(number: int) -> Any:
    global layers
    layers, loss = train_step(layers, x)
    losses.append(loss)
    if number:
        float(losses[-2])
    return loss


drive(step)

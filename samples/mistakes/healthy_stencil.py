"""Simulates a wave on a large grid, limited by memory bandwidth. It has no mistake."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from mistakes.parts import SMALL, Array, Step

SIDE = 64 if SMALL else 16384
COURANT = 0.5


def wave_step(before: Array, now: Array) -> Array:
    edged = jnp.pad(now, 1)
    around = edged[:-2, 1:-1] + edged[2:, 1:-1] + edged[1:-1, :-2] + edged[1:-1, 2:]
    return 2 * now - before + COURANT**2 * (around - 4 * now)


def build(fixed: bool) -> Step:
    bump = np.exp(-np.square(np.linspace(-4, 4, SIDE, dtype=np.float32)))
    before, now = (jax.device_put(np.outer(bump, bump)) for _ in range(2))
    # Each cell of `before` is read only for its own result, so it can be written in place.
    jitted = jax.jit(wave_step, donate_argnums=0)

    def run() -> Any:
        nonlocal before, now
        before, now = now, jitted(before, now)
        return now

    return run

"""Programs whose fusions write in place, reduce at length or hold odd types."""

from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np

CASES = Path(__file__).parent.parent / "instrument" / "tests" / "cases"
X = np.arange(1, 9, dtype=np.float32)
# Each module in CASES whose output may share a buffer with its input, and what it makes of X.
ALIASING = [
    ("loop_multi_output", (-X, 2 * X)),
    ("donated_multi_output", (-X, 2 * X)),
    ("donated_in_place", X * [1, 1, -1, -1, 1, 1, 1, 1]),
    ("donated_update_inside", np.float32([0, 0, -3, -3, 0, 0, 0, 0])),
]
INPUT = np.random.default_rng(0).uniform(-2, 2, 65536).astype(np.float32)


def carried_state(x):
    def step(i, state):
        a, b, log = state
        return a + b, a - b * 0.5, log.at[i].add(a.reshape(8, -1).sum(0))

    return jax.lax.fori_loop(0, 6, step, (x, x[::-1], jnp.ones((6, x.size // 8))))


def stacked(x):
    return jax.lax.scan(
        lambda c, row: (c * 0.5 + row, (c + 1).reshape(8, -1)), x[:512], x.reshape(-1, 512)
    )


def scattered(x):
    return (x * 2).at[jnp.arange(0, x.size, 3)].add(x[::3] + 1).at[5:9].set(0) + x


def best(x):
    rows = jnp.cos(x).reshape(64, -1)
    return jnp.argmax(rows * 2, 1), jnp.pad(rows.T + 1, 2), jnp.cumsum(rows, 1)


def long_rows(x):
    return jax.nn.softmax(x.reshape(2, -1) * 2)


def packed(x):
    return (x * 3).astype(jnp.int4).astype(jnp.float32) + 1, jnp.abs(jnp.exp(1j * jnp.sort(x)) + 2)


PROGRAMS = [carried_state, stacked, scattered, best, long_rows, packed]

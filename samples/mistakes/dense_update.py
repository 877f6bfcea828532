"""Trains a recommender by SGD, and updates its whole table for the few rows that a batch uses."""

import jax
import jax.numpy as jnp
import numpy as np

from mistakes import parts
from mistakes.parts import BF16, SMALL, Array, Step, Tree

BATCH, ITEMS, WIDTH, HIDDEN = (32, 256, 16, 32) if SMALL else (8192, 2**21, 128, 4096)
RATE = 0.1


def loss(tower: Tree, rows: Array, users: Array, clicked: Array) -> Array:
    x = jnp.concatenate([users, rows.astype(BF16)], -1)
    for weights in tower["layers"]:
        x = jax.nn.relu(x @ weights.astype(BF16))
    scores = (x * tower["score"]).sum(-1)
    return jax.nn.softplus(jnp.where(clicked, -scores, scores)).mean()


def build(fixed: bool) -> Step:
    rng = np.random.default_rng(0)
    table = parts.tiled(parts.normal(rng, ITEMS // 64, WIDTH, scale=0.1), 64)
    tower = {
        "layers": [parts.normal(rng, 2 * WIDTH, HIDDEN), parts.normal(rng, HIDDEN, HIDDEN)],
        "score": parts.normal(rng, HIDDEN),
    }

    def train_step(state: Tree, items: Array, *batch: Array) -> tuple[Tree, Array]:
        tower, table = state

        def of_table(tower: Tree, table: Array) -> Array:
            rows = table[items]  # mistake
            return loss(tower, rows, *batch)

        if fixed:
            value, grads = jax.value_and_grad(loss, (0, 1))(tower, table[items], *batch)
            table = table.at[items].add(-RATE * grads[1])
        else:
            value, grads = jax.value_and_grad(of_table, (0, 1))(tower, table)  # mistake
            table = table - RATE * grads[1]  # mistake
        tower = jax.tree.map(lambda p, g: p - RATE * g, tower, grads[0])
        return (tower, table), value

    items = rng.integers(0, ITEMS, BATCH, np.int32)
    users = parts.normal(rng, BATCH, WIDTH, scale=1, dtype=BF16)
    jitted = jax.jit(train_step, donate_argnums=0)
    return parts.carrying(jitted, (tower, table), items, users, rng.random(BATCH) < 0.3)

"""Trains a recommender whose popular items collide in the gradient of a bf16 table."""

import jax
import jax.numpy as jnp
import numpy as np

from mistakes import parts
from mistakes.parts import BF16, F32, SMALL, Array, Step, Tree

BATCH, ITEMS, WIDTH, HIDDEN = (32, 64, 16, 32) if SMALL else (8192, 32768, 512, 4096)


def build(fixed: bool) -> Step:
    rng = np.random.default_rng(0)
    params = {
        "items": parts.normal(rng, ITEMS, WIDTH, scale=0.1, dtype=BF16),
        "tower": [parts.normal(rng, 2 * WIDTH, HIDDEN), parts.normal(rng, HIDDEN, HIDDEN)],
        "score": parts.normal(rng, HIDDEN),
    }

    def look_up(table: Array, items: Array) -> Array:
        if fixed:
            return table.astype(F32)[items].astype(BF16)
        return table[items]  # mistake

    def loss(params: Tree, users: Array, items: Array, clicked: Array) -> Array:
        x = jnp.concatenate([users, look_up(params["items"], items)], -1)
        for weights in params["tower"]:
            x = jax.nn.relu(x @ weights.astype(BF16))
        scores = (x * params["score"]).sum(-1)
        return jax.nn.softplus(jnp.where(clicked, -scores, scores)).mean()

    popularity = 1 / np.arange(1, ITEMS + 1)
    items = rng.choice(ITEMS, BATCH, p=popularity / popularity.sum()).astype(np.int32)
    users = parts.normal(rng, BATCH, WIDTH, scale=1, dtype=BF16)
    return parts.training(loss, params, users, items, rng.random(BATCH) < 0.3)

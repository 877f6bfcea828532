"""Scores users' histories with a recommender whose table holds each item in a column."""

import jax
import numpy as np

from mistakes import parts
from mistakes.parts import BF16, SMALL, Array, Step, Tree

BATCH, HISTORY, ITEMS, WIDTH, HIDDEN = (
    (8, 4, 256, 16, 32) if SMALL else (8192, 48, 2**21, 128, 4096)
)
LAYERS = 1 if SMALL else 3


def build(fixed: bool) -> Step:
    rng = np.random.default_rng(0)
    block = parts.normal(rng, ITEMS // 64, WIDTH, scale=1)

    def new_table() -> Tree:
        if fixed:
            return parts.tiled(block, 64)
        return parts.tiled(block.T.copy(), 64, axis=1)  # mistake

    shapes = [(WIDTH, HIDDEN)] + LAYERS * [(HIDDEN, HIDDEN)]
    params = {
        "items": new_table(),
        "tower": [parts.normal(rng, *shape, dtype=BF16) for shape in shapes],
        "score": parts.normal(rng, HIDDEN),
    }

    def pool(table: Array, histories: Array) -> Array:
        if fixed:
            return table[histories].mean(1)
        return table[:, histories].mean(2).T  # mistake

    def score_step(params: Tree, histories: Array) -> Array:
        x = pool(params["items"], histories).astype(BF16)
        for weights in params["tower"]:
            x = jax.nn.relu(x @ weights)
        return jax.nn.sigmoid((x * params["score"]).sum(-1))

    arguments = jax.device_put((params, rng.integers(0, ITEMS, (BATCH, HISTORY), np.int32)))
    jitted = jax.jit(score_step)
    return lambda: jitted(*arguments)

"""Trains a language model whose head has an odd number of columns."""

import jax.numpy as jnp
import numpy as np

from mistakes import parts
from mistakes.parts import BF16, SMALL, Array, Step, Tree

BATCH, LENGTH, WIDTH, VOCABULARY = (2, 16, 32, 101) if SMALL else (4, 1024, 768, 50257)
LAYERS = 1


def build(fixed: bool) -> Step:
    rng = np.random.default_rng(0)
    params = {
        "embedding": parts.normal(rng, VOCABULARY, WIDTH),
        "layers": [parts.new_layer(rng, WIDTH) for _ in range(LAYERS)],
        "head": parts.normal(rng, WIDTH, VOCABULARY),
    }
    if fixed:
        params["head"] = np.pad(params["head"], ((0, 0), (0, -VOCABULARY % 128)))

    def predict(head: Array, x: Array) -> Array:
        if fixed:
            # The added columns must get no probability.
            return jnp.where(jnp.arange(head.shape[1]) < VOCABULARY, x @ head.astype(BF16), -1e9)
        return x @ head.astype(BF16)  # mistake

    def loss(params: Tree, tokens: Array, targets: Array) -> Array:
        x = parts.transformer(params["layers"], params["embedding"][tokens].astype(BF16))
        return parts.cross_entropy(predict(params["head"], x), targets)

    return parts.training(loss, params, *parts.text(rng, VOCABULARY, BATCH, LENGTH))

"""Trains a language model that looks up its embeddings with a matmul."""

import jax
import numpy as np

from mistakes import parts
from mistakes.parts import BF16, SMALL, Array, Step, Tree

BATCH, LENGTH, WIDTH, VOCABULARY = (2, 16, 32, 128) if SMALL else (8, 1024, 768, 32768)
LAYERS = 1


def build(fixed: bool) -> Step:
    rng = np.random.default_rng(0)
    params = {
        "embedding": parts.normal(rng, VOCABULARY, WIDTH),
        "layers": [parts.new_layer(rng, WIDTH) for _ in range(LAYERS)],
        "head": parts.normal(rng, WIDTH, VOCABULARY),
    }

    def embed(table: Array, tokens: Array) -> Array:
        if fixed:
            return table[tokens].astype(BF16)
        one_hot = jax.nn.one_hot(tokens, VOCABULARY, dtype=BF16)  # mistake
        return one_hot @ table.astype(BF16)  # mistake

    def loss(params: Tree, tokens: Array, targets: Array) -> Array:
        x = parts.transformer(params["layers"], embed(params["embedding"], tokens))
        return parts.cross_entropy(x @ params["head"].astype(BF16), targets)

    return parts.training(loss, params, *parts.text(rng, VOCABULARY, BATCH, LENGTH))

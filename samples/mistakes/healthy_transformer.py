"""Trains a language model in bf16, with cuDNN's attention and Adam. It has no mistake."""

import numpy as np

from mistakes import parts
from mistakes.parts import BF16, SMALL, Array, Step, Tree

BATCH, LENGTH, WIDTH, VOCABULARY = (2, 16, 32, 128) if SMALL else (8, 1024, 1536, 8192)
LAYERS = 1 if SMALL else 2


def build(fixed: bool) -> Step:
    rng = np.random.default_rng(0)
    params = {
        "embedding": parts.normal(rng, VOCABULARY, WIDTH),
        "layers": [parts.new_layer(rng, WIDTH) for _ in range(LAYERS)],
        "head": parts.normal(rng, WIDTH, VOCABULARY),
    }

    def loss(params: Tree, tokens: Array, targets: Array) -> Array:
        x = parts.transformer(params["layers"], params["embedding"][tokens].astype(BF16))
        return parts.cross_entropy(x @ params["head"].astype(BF16), targets)

    return parts.training(loss, params, *parts.text(rng, VOCABULARY, BATCH, LENGTH))

"""Trains a language model whose attention writes out its scores."""

import jax
import jax.numpy as jnp
import numpy as np

from mistakes import parts
from mistakes.parts import BF16, HEAD_WIDTH, SMALL, Array, Step, Tree

BATCH, LENGTH, WIDTH, VOCABULARY = (2, 16, 32, 128) if SMALL else (8, 1024, 768, 8192)
LAYERS = 1 if SMALL else 2


def attention(q: Array, k: Array, v: Array) -> Array:
    scores = jnp.einsum("bqhd,bkhd->bhqk", q, k) * HEAD_WIDTH**-0.5  # mistake
    scores = jnp.where(jnp.tri(LENGTH, dtype=bool), scores, -1e9)  # mistake
    weights = jax.nn.softmax(scores)  # mistake
    return jnp.einsum("bhqk,bkhd->bqhd", weights, v)  # mistake


def build(fixed: bool) -> Step:
    rng = np.random.default_rng(0)
    params = {
        "embedding": parts.normal(rng, VOCABULARY, WIDTH),
        "layers": [parts.new_layer(rng, WIDTH) for _ in range(LAYERS)],
        "head": parts.normal(rng, WIDTH, VOCABULARY),
    }
    attend = parts.fused_attention if fixed else attention

    def loss(params: Tree, tokens: Array, targets: Array) -> Array:
        x = params["embedding"][tokens].astype(BF16)
        for layer in params["layers"]:
            x = parts.finish(layer, x, attend(*parts.project(layer, x)))
        return parts.cross_entropy(parts.norm(x) @ params["head"].astype(BF16), targets)

    return parts.training(loss, params, *parts.text(rng, VOCABULARY, BATCH, LENGTH))

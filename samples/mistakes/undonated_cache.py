"""Decodes greedily, and does not donate its cache of keys and values."""

import jax
import jax.numpy as jnp
import numpy as np

from mistakes import parts
from mistakes.parts import BF16, F32, SMALL, Array, Step, Tree

BATCH, LENGTH, WIDTH, VOCABULARY = (4, 32, 32, 256) if SMALL else (64, 2048, 1024, 32768)
LAYERS = 1 if SMALL else 2


def build(fixed: bool) -> Step:
    rng = np.random.default_rng(0)
    params = {
        "embedding": parts.normal(rng, VOCABULARY, WIDTH, dtype=BF16),
        "layers": [parts.new_layer(rng, WIDTH, BF16) for _ in range(LAYERS)],
    }

    def decode_step(state: Tree, params: Tree) -> tuple[Tree, Array]:
        cache, tokens, position = state
        x, updated = params["embedding"][tokens], []
        for layer, (keys, values) in zip(params["layers"], cache, strict=True):
            q, k, v = parts.project(layer, x)
            keys = jax.lax.dynamic_update_index_in_dim(keys, k, position, 2)  # mistake
            values = jax.lax.dynamic_update_index_in_dim(values, v, position, 2)  # mistake
            x = parts.finish(layer, x, parts.attend_to_cache(q, keys, values, position))
            updated.append((keys, values))
        logits = jnp.matmul(parts.norm(x), params["embedding"].T, preferred_element_type=F32)
        tokens = logits.argmax(-1)
        return (updated, tokens, position + 1), tokens

    cache = parts.new_cache(LAYERS, BATCH, LENGTH, WIDTH)
    tokens = rng.integers(0, VOCABULARY, BATCH, np.int32)
    jitted = jax.jit(decode_step)  # mistake
    if fixed:
        jitted = jax.jit(decode_step, donate_argnums=0)
    return parts.carrying(jitted, (cache, tokens, np.int32(0)), params)

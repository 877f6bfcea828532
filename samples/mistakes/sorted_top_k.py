"""Decodes with top-k sampling, and sorts the whole vocabulary to find the k best."""

import jax
import jax.numpy as jnp
import numpy as np

from mistakes import parts
from mistakes.parts import BF16, F32, SMALL, Array, Step, Tree

BATCH, LENGTH, WIDTH, VOCABULARY = (4, 32, 32, 256) if SMALL else (64, 2048, 1024, 65536)
LAYERS = 1 if SMALL else 2
TOP = 10


def build(fixed: bool) -> Step:
    rng = np.random.default_rng(0)
    params = {
        "embedding": parts.normal(rng, VOCABULARY, WIDTH, dtype=BF16),
        "layers": [parts.new_layer(rng, WIDTH, BF16) for _ in range(LAYERS)],
    }

    def sample(key: Array, logits: Array) -> Array:
        if fixed:
            best, candidates = jax.lax.top_k(logits, TOP)
        else:
            candidates = jnp.argsort(-logits, -1)[:, :TOP]  # mistake
            best = jnp.take_along_axis(logits, candidates, -1)  # mistake
        choice = jax.random.categorical(key, best)
        return jnp.take_along_axis(candidates, choice[:, None], -1)[:, 0]

    def decode_step(state: Tree, params: Tree, key: Array) -> tuple[Tree, Array]:
        cache, tokens, position = state
        x, updated = params["embedding"][tokens], []
        for layer, (keys, values) in zip(params["layers"], cache, strict=True):
            q, k, v = parts.project(layer, x)
            keys = jax.lax.dynamic_update_index_in_dim(keys, k, position, 2)
            values = jax.lax.dynamic_update_index_in_dim(values, v, position, 2)
            x = parts.finish(layer, x, parts.attend_to_cache(q, keys, values, position))
            updated.append((keys, values))
        logits = jnp.matmul(parts.norm(x), params["embedding"].T, preferred_element_type=F32)
        tokens = sample(jax.random.fold_in(key, position), logits)
        return (updated, tokens, position + 1), tokens

    cache = parts.new_cache(LAYERS, BATCH, LENGTH, WIDTH)
    tokens = rng.integers(0, VOCABULARY, BATCH, np.int32)
    jitted = jax.jit(decode_step, donate_argnums=0)
    return parts.carrying(jitted, (cache, tokens, np.int32(0)), params, jax.random.key(0))

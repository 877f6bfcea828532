"""Decodes with a sliding window, and shifts its whole cache to make room for each token."""

import jax
import jax.numpy as jnp
import numpy as np

from mistakes import parts
from mistakes.parts import BF16, F32, SMALL, Array, Step, Tree

# On a CPU the window is so short that a test's three steps wrap around it.
BATCH, WINDOW, WIDTH, VOCABULARY = (4, 2, 32, 256) if SMALL else (128, 512, 1024, 32768)
LAYERS = 1 if SMALL else 6


def build(fixed: bool) -> Step:
    rng = np.random.default_rng(0)
    params = {
        "embedding": parts.normal(rng, VOCABULARY, WIDTH, dtype=BF16),
        "layers": LAYERS * [parts.new_layer(rng, WIDTH, BF16)],  # One draw keeps set-up short.
    }

    def remember(window: Array, new: Array, position: Array) -> Array:
        if fixed:
            # Attention does not depend on the order of its keys, so a ring will do.
            ring: Array = jax.lax.dynamic_update_index_in_dim(window, new, position % WINDOW, 2)
            return ring
        return jnp.concatenate([new[:, :, None], window[:, :, :-1]], 2)  # mistake

    def decode_step(state: Tree, params: Tree) -> tuple[Tree, Array]:
        cache, tokens, position = state
        x, updated = params["embedding"][tokens], []
        for layer, (keys, values) in zip(params["layers"], cache, strict=True):
            q, k, v = parts.project(layer, x)
            keys, values = remember(keys, k, position), remember(values, v, position)
            x = parts.finish(layer, x, parts.attend_to_cache(q, keys, values, position))
            updated.append((keys, values))
        logits = jnp.matmul(parts.norm(x), params["embedding"].T, preferred_element_type=F32)
        tokens = logits.argmax(-1)
        return (updated, tokens, position + 1), tokens

    cache = parts.new_cache(LAYERS, BATCH, WINDOW, WIDTH)
    tokens = rng.integers(0, VOCABULARY, BATCH, np.int32)
    jitted = jax.jit(decode_step, donate_argnums=0)
    return parts.carrying(jitted, (cache, tokens, np.int32(0)), params)

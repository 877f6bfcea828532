"""Decodes with grouped-query attention, and repeats the keys and values for each head."""

import jax
import jax.numpy as jnp
import numpy as np

from mistakes import parts
from mistakes.parts import BF16, F32, HEAD_WIDTH, SMALL, Array, Step, Tree

BATCH, LENGTH, WIDTH, VOCABULARY = (4, 32, 128, 256) if SMALL else (256, 512, 1024, 32768)
LAYERS = 1 if SMALL else 6
GROUP = 4
SHARED_WIDTH = WIDTH // GROUP


def weigh(scores: Array, position: Array) -> Array:
    scores = scores.astype(F32) * HEAD_WIDTH**-0.5
    return jax.nn.softmax(jnp.where(jnp.arange(LENGTH) <= position, scores, -1e30)).astype(BF16)


def build(fixed: bool) -> Step:
    rng = np.random.default_rng(0)
    params: Tree = {
        "embedding": parts.normal(rng, VOCABULARY, WIDTH, dtype=BF16),
        "layers": LAYERS * [parts.new_layer(rng, WIDTH, BF16)],  # One draw keeps set-up short.
    }
    for layer in params["layers"]:
        layer["qkv"] = layer["qkv"][:, : WIDTH + 2 * SHARED_WIDTH].copy()

    def attend(q: Array, keys: Array, values: Array, position: Array) -> Array:
        if fixed:
            scores = jnp.einsum("bhgd,bhsd->bhgs", q.reshape(BATCH, -1, GROUP, HEAD_WIDTH), keys)
            return jnp.einsum("bhgs,bhsd->bhgd", weigh(scores, position), values)
        keys = jnp.repeat(keys, GROUP, 1)  # mistake
        values = jnp.repeat(values, GROUP, 1)  # mistake
        scores = jnp.einsum("bhd,bhsd->bhs", q, keys)  # mistake
        return jnp.einsum("bhs,bhsd->bhd", weigh(scores, position), values)  # mistake

    def decode_step(state: Tree, params: Tree) -> tuple[Tree, Array]:
        cache, tokens, position = state
        x, updated = params["embedding"][tokens], []
        for layer, (keys, values) in zip(params["layers"], cache, strict=True):
            qkv = jnp.split(parts.norm(x) @ layer["qkv"], [WIDTH, WIDTH + SHARED_WIDTH], -1)
            q, k, v = (part.reshape(BATCH, -1, HEAD_WIDTH) for part in qkv)
            keys = jax.lax.dynamic_update_index_in_dim(keys, k, position, 2)
            values = jax.lax.dynamic_update_index_in_dim(values, v, position, 2)
            x = parts.finish(layer, x, attend(q, keys, values, position))
            updated.append((keys, values))
        logits = jnp.matmul(parts.norm(x), params["embedding"].T, preferred_element_type=F32)
        tokens = logits.argmax(-1)
        return (updated, tokens, position + 1), tokens

    cache = parts.new_cache(LAYERS, BATCH, LENGTH, SHARED_WIDTH)
    tokens = rng.integers(0, VOCABULARY, BATCH, np.int32)
    jitted = jax.jit(decode_step, donate_argnums=0)
    return parts.carrying(jitted, (cache, tokens, np.int32(0)), params)

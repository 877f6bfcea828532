"""Tunes a language model with low-rank adapters, and multiplies each out to full size."""

import jax
import jax.numpy as jnp
import numpy as np

from mistakes import parts
from mistakes.parts import BF16, HEAD_WIDTH, SMALL, Array, Step, Tree

BATCH, LENGTH, WIDTH, VOCABULARY = (2, 16, 32, 128) if SMALL else (4, 1024, 1536, 8192)
LAYERS, RANK = (1, 4) if SMALL else (2, 16)


def build(fixed: bool) -> Step:
    rng = np.random.default_rng(0)
    layers = LAYERS * [parts.new_layer(rng, WIDTH, BF16)]  # One draw keeps set-up short.
    frozen = {
        "embedding": parts.normal(rng, VOCABULARY, WIDTH, dtype=BF16),
        "layers": layers,
        "head": parts.normal(rng, WIDTH, VOCABULARY, dtype=BF16),
    }
    adapters = jax.tree.map(
        lambda w: (parts.normal(rng, w.shape[0], RANK), parts.normal(rng, RANK, w.shape[1])), layers
    )

    def adapt(x: Array, a: Array, b: Array) -> Array:
        if fixed:
            return (x @ a) @ b
        return x @ (a @ b)  # mistake

    def linear(x: Array, weights: Array, adapter: Tree) -> Array:
        base = x @ weights
        return base + adapt(x, *(factor.astype(BF16) for factor in adapter))

    def loss(adapters: Tree, frozen: Tree, tokens: Array, targets: Array) -> Array:
        x = frozen["embedding"][tokens]
        for layer, tuned in zip(frozen["layers"], adapters, strict=True):
            qkv = jnp.split(linear(parts.norm(x), layer["qkv"], tuned["qkv"]), 3, -1)
            mixed = parts.fused_attention(*(p.reshape(BATCH, LENGTH, -1, HEAD_WIDTH) for p in qkv))
            x = x + linear(mixed.reshape(x.shape), layer["out"], tuned["out"])
            hidden = jax.nn.gelu(linear(parts.norm(x), layer["up"], tuned["up"]))
            x = x + linear(hidden, layer["down"], tuned["down"])
        return parts.cross_entropy(parts.norm(x) @ frozen["head"], targets)

    return parts.training(loss, adapters, frozen, *parts.text(rng, VOCABULARY, BATCH, LENGTH))

"""Trains an MLP-Mixer in bf16, but its float32 position codes promote all that follows."""

import jax
import jax.numpy as jnp
import numpy as np

from mistakes import parts
from mistakes.parts import BF16, SMALL, Array, Step, Tree

BATCH, PATCHES, WIDTH, CLASSES = (4, 16, 32, 8) if SMALL else (64, 256, 768, 1024)
LAYERS = 1 if SMALL else 2
ANGLES = np.outer(np.arange(PATCHES), 1e4 ** -np.linspace(0, 1, WIDTH // 2))
POSITIONS = np.concatenate([np.sin(ANGLES), np.cos(ANGLES)], -1).astype(np.float32)


def mlp(weights: Tree, x: Array) -> Array:
    up, down = weights
    hidden = jax.nn.gelu(x @ up.astype(BF16))
    return jnp.matmul(hidden, down.astype(BF16))


def build(fixed: bool) -> Step:
    rng = np.random.default_rng(0)

    def new_mlp(width: int) -> Tree:
        return parts.normal(rng, width, 4 * width), parts.normal(rng, 4 * width, width)

    params = {
        "stem": parts.normal(rng, WIDTH, WIDTH),
        "layers": [(new_mlp(PATCHES), new_mlp(WIDTH)) for _ in range(LAYERS)],
        "head": parts.normal(rng, WIDTH, CLASSES),
    }

    def add_positions(x: Array) -> Array:
        if fixed:
            return x + POSITIONS.astype(BF16)
        return x + POSITIONS  # mistake

    def loss(params: Tree, patches: Array, labels: Array) -> Array:
        x = add_positions(patches @ params["stem"].astype(BF16))
        for across_patches, across_channels in params["layers"]:
            x = x + mlp(across_patches, parts.norm(x).mT).mT
            x = x + mlp(across_channels, parts.norm(x))
        return parts.cross_entropy(parts.norm(x).mean(1) @ params["head"].astype(BF16), labels)

    patches = parts.normal(rng, BATCH, PATCHES, WIDTH, scale=1, dtype=BF16)
    return parts.training(loss, params, patches, rng.integers(0, CLASSES, BATCH, np.int32))

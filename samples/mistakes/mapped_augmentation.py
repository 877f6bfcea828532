"""Trains a vision transformer, and augments its images one after another."""

import jax
import jax.numpy as jnp
import numpy as np

from mistakes import parts
from mistakes.parts import BF16, F32, SMALL, Array, Step, Tree

BATCH, SIDE, PATCH, WIDTH, CLASSES = (4, 16, 4, 32, 8) if SMALL else (384, 32, 4, 512, 128)
LAYERS = 1 if SMALL else 2


def augment(example: tuple[Array, Array, Array]) -> Array:
    image, flip, contrast = example
    image = jnp.where(flip, image[:, ::-1], image).astype(F32) / 255
    return (contrast * (image - image.mean())).astype(BF16)


def build(fixed: bool) -> Step:
    rng = np.random.default_rng(0)
    params = parts.new_vit(rng, SIDE, PATCH, WIDTH, LAYERS, CLASSES)

    def augment_all(examples: Tree) -> Tree:
        if fixed:
            return jax.vmap(augment)(examples)
        return jax.lax.map(augment, examples)  # mistake

    def loss(params: Tree, examples: Tree, labels: Array) -> Array:
        grid = parts.patches(augment_all(examples), PATCH)
        return parts.cross_entropy(parts.vit(params, grid), labels)

    images = rng.integers(0, 256, (BATCH, SIDE, SIDE, 3), np.uint8)
    examples = images, rng.random(BATCH) < 0.5, rng.uniform(2, 4, BATCH).astype(np.float32)
    return parts.training(loss, params, examples, rng.integers(0, CLASSES, BATCH, np.int32))

"""Trains a vision transformer in bf16, with cuDNN's attention and Adam. It has no mistake."""

import numpy as np

from mistakes import parts
from mistakes.parts import BF16, SMALL, Array, Step, Tree

BATCH, SIDE, PATCH, WIDTH, CLASSES = (4, 16, 4, 32, 8) if SMALL else (32, 256, 16, 1280, 1024)
LAYERS = 1 if SMALL else 2


def build(fixed: bool) -> Step:
    rng = np.random.default_rng(0)
    params = parts.new_vit(rng, SIDE, PATCH, WIDTH, LAYERS, CLASSES)

    def loss(params: Tree, images: Array, labels: Array) -> Array:
        return parts.cross_entropy(parts.vit(params, parts.patches(images, PATCH)), labels)

    images = parts.normal(rng, BATCH, SIDE, SIDE, 3, scale=1, dtype=BF16)
    return parts.training(loss, params, images, rng.integers(0, CLASSES, BATCH, np.int32))

"""Trains a convolutional network meant for bf16, whose layers take the type of its pixels."""

import jax
import numpy as np

from mistakes import parts
from mistakes.parts import BF16, SMALL, Array, Step, Tree

BATCH, SIDE, PATCH, WIDTH, CLASSES = (4, 16, 4, 16, 8) if SMALL else (64, 128, 4, 256, 1024)
BLOCKS = 1 if SMALL else 2


def convolve(x: Array, kernel: Array) -> Array:
    return jax.lax.conv_general_dilated(
        x, kernel.astype(x.dtype), (1, 1), "SAME", dimension_numbers=("NHWC", "HWIO", "NHWC")
    )


def build(fixed: bool) -> Step:
    rng = np.random.default_rng(0)
    params = {
        "stem": parts.normal(rng, 3 * PATCH**2, WIDTH),
        "blocks": [
            [parts.normal(rng, 3, 3, WIDTH, WIDTH) for _ in range(2)] for _ in range(BLOCKS)
        ],
        "head": parts.normal(rng, WIDTH, CLASSES),
    }

    def rescale(images: Array) -> Array:
        if fixed:
            return (images / 127.5 - 1).astype(BF16)
        return images / 127.5 - 1  # mistake

    def loss(params: Tree, images: Array, labels: Array) -> Array:
        x = parts.patches(rescale(images), PATCH)
        x = x @ params["stem"].astype(x.dtype)
        for first, second in params["blocks"]:
            x = x + convolve(jax.nn.relu(convolve(parts.norm(x), first)), second)
        return parts.cross_entropy(x.mean((1, 2)) @ params["head"].astype(x.dtype), labels)

    images = rng.integers(0, 256, (BATCH, SIDE, SIDE, 3), np.uint8)
    return parts.training(loss, params, images, rng.integers(0, CLASSES, BATCH, np.int32))

"""What the jobs share: a small model, and a loop that times itself. `--fixed` mends the mistake."""

import sys
import time
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

FIXED = "--fixed" in sys.argv
SMALL = jax.default_backend() == "cpu"
ROWS, WIDTH, LAYERS = (512, 256, 4) if SMALL else (32768, 2048, 4)

Weights = list[jax.Array]


def normal(*shape: int) -> Any:
    return np.random.default_rng(0).standard_normal(shape, np.float32) / WIDTH**0.5


def weights() -> Weights:
    return [jax.device_put(normal(WIDTH, WIDTH)) for _ in range(LAYERS)]


def batch() -> jax.Array:
    return jax.device_put(np.tile(normal(ROWS // 8, WIDTH), (8, 1)))


def forward(layers: Weights, x: jax.Array) -> jax.Array:
    for w in layers:
        x = jnp.tanh(x @ w)
    return x


def loss_of(layers: Weights, x: jax.Array) -> jax.Array:
    return jnp.mean((forward(layers, x) - 0.5) ** 2)


@jax.jit
def train_step(layers: Weights, x: jax.Array) -> tuple[Weights, jax.Array]:
    loss, gradients = jax.value_and_grad(loss_of)(layers, x)
    return [w - 0.01 * g for w, g in zip(layers, gradients, strict=True)], loss


def drive(step: Callable[[int], Any], calls: int = 40) -> None:
    """Prints the mean period of the later calls. `step` gives a result to wait for."""
    early = calls // 3
    jax.block_until_ready([step(number) for number in range(early)])
    began = time.perf_counter()
    jax.block_until_ready([step(number) for number in range(early, calls)])
    print(f"{(time.perf_counter() - began) / (calls - early) * 1e6:.0f} µs a step")

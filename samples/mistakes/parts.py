"""What the programs share. No mistake is in this file."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

Array = jax.Array
Tree = Any
Step = Callable[[], Any]
Rng = np.random.Generator

BF16, F32 = jnp.bfloat16, jnp.float32
SMALL = jax.default_backend() == "cpu"
HEAD_WIDTH = 16 if SMALL else 64


def normal(rng: Rng, *shape: int, scale: float = 0.02, dtype: Any = F32) -> Any:
    return (scale * rng.standard_normal(shape, np.float32)).astype(dtype)


def zeros(*shape: int, dtype: Any = F32) -> Array:
    array: Array = jax.device_put(np.zeros(shape, dtype))
    return array


def norm(x: Array) -> Array:
    square = jnp.square(x.astype(F32)).mean(-1, keepdims=True)
    return (x * jax.lax.rsqrt(square + 1e-6)).astype(x.dtype)


def new_layer(rng: Rng, width: int, dtype: Any = F32) -> Tree:
    shapes = {"qkv": (1, 3), "out": (1, 1), "up": (1, 4), "down": (4, 1)}
    return {name: normal(rng, a * width, b * width, dtype=dtype) for name, (a, b) in shapes.items()}


def project(layer: Tree, x: Array) -> list[Array]:
    """The queries, keys and values, by head."""
    qkv = norm(x) @ layer["qkv"].astype(BF16)
    return [part.reshape(*x.shape[:-1], -1, HEAD_WIDTH) for part in jnp.split(qkv, 3, -1)]


def finish(layer: Tree, x: Array, mixed: Array) -> Array:
    """What follows attention in a layer."""
    x = x + mixed.reshape(x.shape) @ layer["out"].astype(BF16)
    hidden = jax.nn.gelu(norm(x) @ layer["up"].astype(BF16))
    result: Array = x + hidden @ layer["down"].astype(BF16)
    return result


def fused_attention(q: Array, k: Array, v: Array) -> Array:
    return jax.nn.dot_product_attention(
        q, k, v, is_causal=True, implementation=None if SMALL else "cudnn"
    )


def transformer(layers: list[Tree], x: Array) -> Array:
    for layer in layers:
        x = finish(layer, x, fused_attention(*project(layer, x)))
    return norm(x)


def attend_to_cache(q: Array, keys: Array, values: Array, position: Array) -> Array:
    scores = jnp.einsum("bhd,bhsd->bhs", q, keys).astype(F32) * HEAD_WIDTH**-0.5
    weights = jax.nn.softmax(jnp.where(jnp.arange(keys.shape[2]) <= position, scores, -1e30))
    return jnp.einsum("bhs,bhsd->bhd", weights.astype(BF16), values)


def new_cache(layers: int, batch: int, length: int, width: int) -> list[tuple[Array, Array]]:
    shape = (batch, width // HEAD_WIDTH, length, HEAD_WIDTH)
    return [(zeros(*shape, dtype=BF16), zeros(*shape, dtype=BF16)) for _ in range(layers)]


def cross_entropy(logits: Array, labels: Array) -> Array:
    """By a masked sum, as the gradient of `take_along_axis` fills an array of the logits' size."""
    logits = logits.astype(F32)
    is_label = jnp.arange(logits.shape[-1]) == labels[..., None]
    return (jax.nn.logsumexp(logits, -1) - jnp.where(is_label, logits, 0).sum(-1)).mean()


def text(rng: Rng, vocabulary: int, batch: int, length: int) -> tuple[Any, Any]:
    """Tokens, and those that follow them."""
    tokens = rng.integers(0, vocabulary, (batch, length + 1), np.int32)
    return tokens[:, :-1], tokens[:, 1:]


def training(loss: Callable[..., Array], params: Tree, *batch: Any) -> Step:
    """Steps of Adam with donated state. Each gives its loss."""

    def train_step(state: Tree, *batch: Array) -> tuple[Tree, Array]:
        params, first, second = state
        value, grads = jax.value_and_grad(loss)(params, *batch)
        first = jax.tree.map(lambda m, g: 0.9 * m + 0.1 * g, first, grads)
        second = jax.tree.map(lambda v, g: 0.99 * v + 0.01 * g * g, second, grads)
        params = jax.tree.map(
            lambda p, m, v: (p - 1e-4 * m / (jnp.sqrt(v) + 1e-8)).astype(p.dtype),
            *(params, first, second),
        )
        return (params, first, second), value

    moments = [jax.tree.map(lambda p: zeros(*p.shape), params) for _ in range(2)]
    return carrying(jax.jit(train_step, donate_argnums=0), (params, *moments), *batch)


def carrying(jitted: Callable[..., tuple[Tree, Any]], state: Tree, *constants: Any) -> Step:
    """Steps of `state, result = jitted(state, *constants)`. Each gives its result."""
    state, constants = jax.device_put((state, constants))

    def run() -> Any:
        nonlocal state
        state, result = jitted(state, *constants)
        return result

    return run


def tiled(block: Any, copies: int, axis: int = 0) -> Any:
    """A large table from a small one, as drawing all of it would take seconds."""
    return np.concatenate([block] * copies, axis)


def patches(images: Array, side: int) -> Array:
    """A grid of square patches, each as one vector."""
    batch, height, width, _ = images.shape
    grid = images.reshape(batch, height // side, side, width // side, -1)
    return grid.swapaxes(2, 3).reshape(batch, height // side, width // side, -1)


def new_vit(rng: Rng, side: int, patch: int, width: int, layers: int, classes: int) -> Tree:
    return {
        "stem": normal(rng, 3 * patch**2, width),
        "positions": normal(rng, (side // patch) ** 2, width),
        "layers": [new_layer(rng, width) for _ in range(layers)],
        "head": normal(rng, width, classes),
    }


def vit(params: Tree, grid: Array) -> Array:
    """A vision transformer's logits for a grid of patches."""
    x = grid.reshape(len(grid), -1, grid.shape[-1]) @ params["stem"].astype(BF16)
    x = x + params["positions"].astype(BF16)
    for layer in params["layers"]:
        q, k, v = project(layer, x)
        mixed = jax.nn.dot_product_attention(q, k, v, implementation=None if SMALL else "cudnn")
        x = finish(layer, x, mixed)
    return jnp.matmul(norm(x).mean(1), params["head"].astype(BF16))

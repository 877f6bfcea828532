"""Reference JAX programs for measuring the profiler. Plain JAX, random inputs.

Each entry of WORKLOADS builds `(function, arguments)`; the caller applies `jax.jit`.
"""

import argparse
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

Array = jax.Array
Tree = Any
Workload = tuple[Callable[..., Any], tuple[Any, ...]]

_rng = np.random.default_rng(0)


def _normal(shape: tuple[int, ...], dtype: Any = jnp.float32, scale: float = 1.0) -> Array:
    return jnp.asarray((_rng.standard_normal(shape, np.float32) * scale).astype(dtype))


def _gpt2_params(layers: int, width: int, vocab: int, dtype: Any) -> Tree:
    def dense(n_in: int, n_out: int) -> Tree:
        return {"w": _normal((n_in, n_out), dtype, 0.02), "b": _normal((n_out,), dtype, 0.02)}

    def norm() -> Tree:
        return {"g": _normal((width,), dtype), "b": _normal((width,), dtype, 0.02)}

    blocks = [
        {
            "ln1": norm(),
            "qkv": dense(width, 3 * width),
            "out": dense(width, width),
            "ln2": norm(),
            "up": dense(width, 4 * width),
            "down": dense(4 * width, width),
        }
        for _ in range(layers)
    ]
    return {
        "wte": _normal((vocab, width), dtype, 0.02),
        "wpe": _normal((1024, width), dtype, 0.02),
        "blocks": blocks,
        "lnf": norm(),
    }


def _layer_norm(p: Tree, x: Array) -> Array:
    mean = x.mean(-1, keepdims=True)
    variance = jnp.square(x - mean).mean(-1, keepdims=True)
    return (x - mean) * jax.lax.rsqrt(variance + 1e-5) * p["g"] + p["b"]


def _dense(p: Tree, x: Array) -> Array:
    return x @ p["w"] + p["b"]


def _gpt2(params: Tree, tokens: Array, heads: int = 12) -> Array:
    batch, length = tokens.shape
    x = params["wte"][tokens] + params["wpe"][:length]
    causal = jnp.tril(jnp.ones((length, length), bool))
    for index, block in enumerate(params["blocks"]):
        with jax.named_scope(f"h{index}/attn"):
            qkv = _dense(block["qkv"], _layer_norm(block["ln1"], x))
            q, k, v = (t.reshape(batch, length, heads, -1) for t in jnp.split(qkv, 3, -1))
            scores = jnp.einsum("bqhd,bkhd->bhqk", q, k) / q.shape[-1] ** 0.5
            weights = jax.nn.softmax(jnp.where(causal, scores, -1e9))
            x = x + _dense(block["out"], jnp.einsum("bhqk,bkhd->bqhd", weights, v).reshape(x.shape))
        with jax.named_scope(f"h{index}/mlp"):
            hidden = jax.nn.gelu(_dense(block["up"], _layer_norm(block["ln2"], x)))
            x = x + _dense(block["down"], hidden)
    return _layer_norm(params["lnf"], x)


def gpt2_forward() -> Workload:
    """One GPT-2 layer, batch 2 x 128, f32: kernels of a few microseconds."""
    tokens = jnp.asarray(_rng.integers(0, 50257, (2, 128), np.int32))
    return _gpt2, (_gpt2_params(1, 768, 50257, jnp.float32), tokens)


def gpt2_train(layers: int = 12, batch: int = 8, length: int = 1024) -> Workload:
    """An Adam step of GPT-2 small in bf16: hundreds of kernels, tens of milliseconds."""
    params = _gpt2_params(layers, 768, 50304, jnp.bfloat16)
    first = jax.tree.map(lambda p: _normal(p.shape, scale=1e-3), params)
    second = jax.tree.map(jnp.square, first)
    tokens = jnp.asarray(_rng.integers(0, 50304, (batch, length), np.int32))

    def loss(params: Tree, tokens: Array) -> Array:
        logits = (_gpt2(params, tokens) @ params["wte"].T).astype(jnp.float32)
        targets = jnp.roll(tokens, -1, 1)[..., None]
        return -jnp.take_along_axis(jax.nn.log_softmax(logits), targets, -1).mean()

    def train_step(params: Tree, first: Tree, second: Tree, tokens: Array) -> Tree:
        value, grads = jax.value_and_grad(loss)(params, tokens)
        with jax.named_scope("adam"):
            first = jax.tree.map(lambda m, g: 0.9 * m + 0.1 * g, first, grads)
            second = jax.tree.map(lambda v, g: 0.999 * v + 0.001 * g * g, second, grads)
            params = jax.tree.map(
                lambda p, m, v: (p - 1e-3 * m / (jnp.sqrt(v) + 1e-8)).astype(p.dtype),
                params,
                first,
                second,
            )
        return value, params, first, second

    return train_step, (params, first, second, tokens)


def scan_rnn() -> Workload:
    """A while loop of 64 trips with a conditional in its body."""

    def rnn(w: Array, u: Array, xs: Array) -> Tree:
        def step(h: Array, x: Array) -> Tree:
            h = jnp.tanh(h @ w + x @ u)
            h = jax.lax.cond(
                x[0, 0] > 0, lambda h: h * jax.nn.sigmoid(h), lambda h: jnp.sin(h) + 0.5, h
            )
            return h, h.sum(-1)

        return jax.lax.scan(step, jnp.zeros_like(xs[0]), xs)

    return rnn, (
        _normal((512, 512), scale=0.04),
        _normal((512, 512), scale=0.04),
        _normal((64, 128, 512)),
    )


def convnet() -> Workload:
    """Gradient of convolution, batch norm and pooling: library calls between fusions."""

    def loss(kernels: list[Array], x: Array) -> Array:
        for kernel in kernels:
            x = jax.lax.conv_general_dilated(
                x, kernel, (1, 1), "SAME", dimension_numbers=("NHWC", "HWIO", "NHWC")
            )
            x = jax.nn.relu((x - x.mean((0, 1, 2))) * jax.lax.rsqrt(x.var((0, 1, 2)) + 1e-5))
            x = jax.lax.reduce_window(x, -jnp.inf, jax.lax.max, (1, 2, 2, 1), (1, 2, 2, 1), "VALID")
        return jnp.square(x).mean()

    kernels = [_normal((3, 3, 32, 64), scale=0.1), _normal((3, 3, 64, 64), scale=0.1)]
    return jax.value_and_grad(loss), (kernels, _normal((32, 64, 64, 32)))


def sampling() -> Workload:
    """Random bits, sort, cumulative sum, gather, scatter and argmax."""

    def sample(key: Array, logits: Array) -> Array:
        order = jnp.argsort(-logits, -1)
        mass = jnp.cumsum(jax.nn.softmax(jnp.take_along_axis(logits, order, -1)), -1)
        rows = jnp.arange(logits.shape[0])[:, None]
        keep = jnp.zeros(logits.shape, bool).at[rows, order].set(mass < 0.9)
        return jax.random.categorical(key, jnp.where(keep, logits, -1e9))

    return sample, (jax.random.PRNGKey(0), _normal((64, 32768)))


def planted() -> Workload:
    """One fusion of cheap ops around a `tan` of large arguments, which takes a slow path."""

    def chain(x: Array, y: Array) -> Array:
        z = jnp.tan((x * 3.0 + y) * 1e9)
        return jnp.maximum(z * y, x) - jnp.abs(y)

    return chain, (_normal((4096, 4096)), _normal((4096, 4096)))


WORKLOADS = {
    f.__name__: f for f in (gpt2_forward, gpt2_train, scan_rnn, convnet, sampling, planted)
}


def run(workload: Callable[[], Workload], description: str | None) -> None:
    """The body of each sample script: an ordinary loop that knows nothing of the profiler."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--steps", type=int, default=20)
    steps = parser.parse_args().steps
    function, arguments = workload()
    step = jax.jit(function)
    for _ in range(steps):
        jax.block_until_ready(step(*arguments))

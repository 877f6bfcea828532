"""Programs on which no constant of hloprof was fitted, to test whether `error_us` covers the truth.

Keep it so: do not tune a constant on these. Each entry of PROGRAMS builds `(function, arguments)`.
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from workloads import Array, Workload

_rng = np.random.default_rng(1)


def _uniform(*shape: int) -> Array:
    return jnp.asarray(_rng.random(shape, np.float32))


def multigrid() -> Workload:
    """A V-cycle for Poisson's equation: stencils on grids from 2048 down to 16 points wide."""

    def neighbours(u: Array) -> Array:
        return sum(jnp.roll(u, shift, axis) for shift in (1, -1) for axis in (0, 1))

    def cycle(u: Array, f: Array) -> Array:
        u = (neighbours(u) + f) / 4
        if (half := len(u) // 2) < 16:
            return u
        coarse = (f + neighbours(u) - 4 * u).reshape(half, 2, half, 2).sum((1, 3))
        u += cycle(jnp.zeros_like(coarse), coarse).repeat(2, 0).repeat(2, 1)
        return (neighbours(u) + f) / 4

    return cycle, (_uniform(2048, 2048), _uniform(2048, 2048))


def graph_network() -> Workload:
    """The gradient of three rounds of message passing: gathers, scatters and thin matmuls."""

    def loss(weights: list[Array], nodes: Array, senders: Array, receivers: Array) -> Array:
        for w in weights:
            messages = jax.nn.silu((nodes[senders] - nodes[receivers]) @ w)
            nodes += jax.ops.segment_sum(messages, receivers, len(nodes))
            nodes /= jnp.linalg.norm(nodes, axis=1, keepdims=True)
        return nodes[:, 0].var()

    edges = jnp.asarray(_rng.integers(0, 20_000, (2, 200_000), np.int32))
    return jax.grad(loss), ([_uniform(64, 64) for _ in range(3)], _uniform(20_000, 64), *edges)


def mixture() -> Workload:
    """Three rounds of expectation maximization for a Gaussian mixture: reductions of all sizes."""

    def fit(points: Array, means: Array) -> Any:
        variances, weights = jnp.ones_like(means), jnp.ones(len(means))
        for _ in range(3):
            distances = jnp.square(points[:, None] - means) / variances + jnp.log(variances)
            belonging = jax.nn.softmax(jnp.log(weights) - distances.sum(2) / 2)
            weights = belonging.sum(0)
            means = belonging.T @ points / weights[:, None]
            variances = belonging.T @ jnp.square(points) / weights[:, None] - means**2 + 1e-3
        return means, variances, weights

    return fit, (_uniform(50_000, 16), _uniform(32, 16))


def spectral() -> Workload:
    """Four split steps of a nonlinear Schrödinger equation: FFTs, which the host launches."""

    def evolve(wave: Array, phases: Array) -> Array:
        for _ in range(4):
            wave = jnp.fft.ifft2(jnp.fft.fft2(wave) * jnp.exp(1j * phases))
            wave *= jnp.exp(0.1j * jnp.abs(wave) ** 2)
        return wave

    return evolve, (_uniform(1024, 1024).astype(jnp.complex64), _uniform(1024, 1024))


PROGRAMS = {f.__name__: f for f in (multigrid, graph_network, mixture, spectral)}

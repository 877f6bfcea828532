"""Simulates groups of coupled oscillators, in a loop whose trips have almost nothing to do."""

import jax
import jax.numpy as jnp
import numpy as np

from mistakes import parts
from mistakes.parts import SMALL, Array, Step

GROUPS, OSCILLATORS, TRIPS = (4, 16, 16) if SMALL else (64, 512, 400)
DT = 0.01


def build(fixed: bool) -> Step:
    rng = np.random.default_rng(0)

    def simulate_step(phases: Array, frequencies: Array, coupling: Array) -> tuple[Array, Array]:
        def advance(phases: Array, _: None) -> tuple[Array, Array]:
            # Kuramoto's model: each is drawn to its group's mean.
            sin, cos = jnp.sin(phases), jnp.cos(phases)
            mean_sin, mean_cos = sin.mean(-1, keepdims=True), cos.mean(-1, keepdims=True)
            speeds = frequencies + coupling * (mean_sin * cos - mean_cos * sin)
            coherence = jnp.sqrt(mean_sin**2 + mean_cos**2)[:, 0]
            return phases + DT * speeds, coherence

        if fixed:
            phases, history = jax.lax.scan(advance, phases, length=TRIPS, unroll=8)
        else:
            phases, history = jax.lax.scan(advance, phases, length=TRIPS)  # mistake
        return phases % (2 * np.pi), history

    phases = parts.normal(rng, GROUPS, OSCILLATORS, scale=2)
    frequencies = parts.normal(rng, GROUPS, OSCILLATORS, scale=1)
    coupling = np.linspace(0, 4, GROUPS, dtype=np.float32)[:, None]
    return parts.carrying(jax.jit(simulate_step, donate_argnums=0), phases, frequencies, coupling)

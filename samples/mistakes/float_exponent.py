"""Samples Lennard-Jones fluids by Metropolis's rule, with a float for a whole exponent."""

import jax
import jax.numpy as jnp
import numpy as np

from mistakes import parts
from mistakes.parts import SMALL, Array, Step, Tree

REPLICAS, CELLS = (4, (2, 2, 4)) if SMALL else (192, (8, 16, 16))
SPACING, SIGMA, STRIDE = 1.2, 1.05, 1e-3


def build(fixed: bool) -> Step:
    rng = np.random.default_rng(0)

    def sixth_power(ratio: Array) -> Array:
        if fixed:
            return ratio**6
        return ratio**6.0  # mistake

    def energy(positions: Array) -> Array:
        squares = []
        for along, cells in zip(positions, CELLS, strict=True):
            apart, box = along[:, :, None] - along[:, None, :], cells * SPACING
            squares.append(jnp.square(apart - box * jnp.round(apart / box)))
        attraction = sixth_power(SIGMA * jax.lax.rsqrt(squares[0] + squares[1] + squares[2]))
        itself = jnp.eye(positions.shape[-1], dtype=bool)
        return 2 * jnp.where(itself, 0, attraction * (attraction - 1)).sum((1, 2))

    def sample_step(state: Tree, temperatures: Array) -> tuple[Tree, Array]:
        positions, energies, key = state
        key, move, toss = jax.random.split(key, 3)
        moved = positions + STRIDE * jax.random.normal(move, positions.shape)
        proposed = energy(moved)
        accept = proposed - energies < temperatures * jax.random.exponential(toss, (REPLICAS,))
        energies = jnp.where(accept, proposed, energies)
        return (jnp.where(accept[:, None], moved, positions), energies, key), energies

    lattice = SPACING * np.indices(CELLS, np.float32).reshape(3, 1, -1)
    positions = lattice + parts.normal(rng, 3, REPLICAS, lattice.shape[-1])
    # With infinite energies the first move is always accepted.
    state = positions, np.full(REPLICAS, np.inf, np.float32), jax.random.key(0)
    temperatures = np.linspace(0.5, 2, REPLICAS, dtype=np.float32)
    return parts.carrying(jax.jit(sample_step, donate_argnums=0), state, temperatures)

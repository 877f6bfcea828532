"""How far apart two results of one program are."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from verdicts import check

NOISE_MARGIN = 2


class Distance(NamedTuple):
    """Each figure is relative to the size of an output, and is that of the output furthest off."""

    worst: float
    rms: float

    @classmethod
    def of(cls, found: Any, expected: Any) -> "Distance":
        figures = []
        for a, b in zip(jax.tree.leaves(found), jax.tree.leaves(expected), strict=True):
            a, b = np.asarray(a, np.float32).ravel(), np.asarray(b, np.float32).ravel()
            figures.append(
                [np.linalg.norm(a - b, p) / (np.linalg.norm(b, p) or 1.0) for p in (np.inf, 2)]
            )
        return cls(*np.nan_to_num(figures, nan=np.inf).max(0).tolist())


def nudged(leaf: jax.Array) -> jax.Array:
    """Moves each float by one step of rounding, up or down."""
    if not jnp.issubdtype(leaf.dtype, jnp.floating):
        return leaf
    up = np.random.default_rng(0).integers(0, 2, leaf.shape, bool)
    return jnp.nextafter(leaf, jnp.where(up, jnp.inf, -jnp.inf).astype(leaf.dtype))


def noise_of(plain: Any, arguments: Any, expected: Any) -> Distance:
    """Atomics make some programs differ from themselves."""
    repeats = [Distance.of(plain(*arguments), expected) for _ in range(3)]
    return Distance(*(NOISE_MARGIN * max(figures) for figures in zip(*repeats, strict=True)))


def check_distance(claim: str, found: Distance, limit: Distance) -> None:
    check(
        found.worst <= limit.worst and found.rms <= limit.rms,
        f"{claim}: results differ by {found.worst:.1e} at worst (limit {limit.worst:.1e}), "
        f"{found.rms:.1e} rms (limit {limit.rms:.1e})",
    )

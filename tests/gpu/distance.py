"""How far apart two results of one program are."""

import jax
import jax.numpy as jnp
import numpy as np


@jax.jit
def _of_arrays(found, expected):
    found, expected = (it.astype(jnp.float32).ravel() for it in (found, expected))
    norms = [[jnp.linalg.norm(it, p) for p in (jnp.inf, 2)] for it in (found - expected, expected)]
    apart, size = jnp.array(norms)
    return apart / jnp.where(size == 0, 1, size)


def distance(found, expected):
    """The largest and the rms difference, over the size of the output that is furthest off."""
    each = jax.tree.leaves(jax.tree.map(_of_arrays, found, expected))
    return np.nan_to_num(jax.device_get(each), nan=np.inf).max(0).tolist()


@jax.jit
def nudged(leaf):
    """Moves each float by one step of rounding, up or down."""
    if not jnp.issubdtype(leaf.dtype, jnp.floating):
        return leaf
    is_up = jax.random.bernoulli(jax.random.key(0), shape=leaf.shape)
    return jnp.nextafter(leaf, jnp.where(is_up, jnp.inf, -jnp.inf).astype(leaf.dtype))

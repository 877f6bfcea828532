"""One program in each mode, by the clock that `name` stands for."""

import jax
import jax.numpy as jnp
import numpy as np

import hloprof
from gpu import turns
from gpu.programs import UNTUNED
from gpu.record.known_answers import BUDGET

POWERS = (10, 16, 20, 22, 24, 25)


def _ladder(arrays):
    """Kernels of many lengths."""
    results, scale = [], 3.0
    for x in arrays:
        # `tan` of large arguments is slow, and the chain through `scale` keeps the kernels apart.
        y = jax.lax.optimization_barrier(jnp.maximum(jnp.tan((x * scale + 1) * 1e9), x))
        results.append(y)
        scale = jnp.cos(y[0]) + 3
    return results, jax.lax.fori_loop(0, 4, lambda _, x: jnp.sin(x) * scale, arrays[-2])


def record(name, folder):
    """Gives for each mode whether the results equal a plain run's."""
    random, jitted, is_same = (
        np.random.default_rng(0),
        jax.jit(_ladder, compiler_options=UNTUNED),
        {},
    )
    with turns.shared():
        arrays = [jnp.asarray(random.standard_normal(1 << power, np.float32)) for power in POWERS]
        expected = jax.device_get(jax.tree.leaves(jitted(arrays)))
    for mode in ("stamp", "probe", "split"):
        with turns.alone_between_compiles():
            found, profile = hloprof.measure(jitted, mode, budget=BUDGET)(arrays)
            found = jax.device_get(found)
        profile.save(folder / f"{name}.{mode}.hloprof")
        is_same[mode] = all(map(np.array_equal, jax.tree.leaves(found), expected))
    return is_same

"""Threads call a program many times, partly inside jax.profiler. Its result must not change."""

import concurrent.futures

import jax
import jax.numpy as jnp

from gpu import cupti

# Side stamps need a GPU that does not wait for the host, and so a long step.
THREADS, CALLS, OPS = 4, 60, 200


@jax.jit
def step(x):
    for _ in range(OPS):
        x = jax.lax.optimization_barrier(jnp.sin(x))
    return x


def work(seed):
    x = jax.random.normal(jax.random.key(seed), (1 << 18,))
    results = jax.device_get([step(x) for _ in range(CALLS)])
    assert all((it == results[0]).all() for it in results)


if __name__ == "__main__":
    with concurrent.futures.ThreadPoolExecutor(THREADS) as pool:
        list(pool.map(work, range(THREADS)))
        with cupti.tracing():
            list(pool.map(work, range(THREADS)))
        list(pool.map(work, range(THREADS)))

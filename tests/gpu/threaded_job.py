"""Threads call a program many times, partly inside jax.profiler. Its result must not change."""

import concurrent.futures

import jax

from gpu import cupti, long_loop

THREADS, CALLS, TRIPS = 4, 60, 10


@jax.jit
def step(x):
    # Its kernels have one block, so side stamps seldom lose their race and go back in line.
    return jax.lax.fori_loop(0, TRIPS, long_loop.trip, x)


def work(seed):
    x = jax.random.normal(jax.random.key(seed), (1024,))
    results = jax.device_get([step(x) for _ in range(CALLS)])
    assert all((it == results[0]).all() for it in results)


if __name__ == "__main__":
    with concurrent.futures.ThreadPoolExecutor(THREADS) as pool:
        list(pool.map(work, range(THREADS)))
        with cupti.tracing():
            list(pool.map(work, range(THREADS)))
        list(pool.map(work, range(THREADS)))

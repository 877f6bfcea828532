"""A job of few long calls. After each it prints its peak memory on the host, and XLA's pool."""

import json
import re
import sys
from pathlib import Path

import jax
import jax.numpy as jnp

OPS = 50


def trip(_, x):
    for op in (jnp.sin, jnp.cos) * (OPS // 2):
        x = jax.lax.optimization_barrier(op(x))
    return x


if __name__ == "__main__":
    trips, calls = map(int, sys.argv[1:])
    loop, x = jax.jit(lambda x: jax.lax.fori_loop(0, trips, trip, x)), jnp.ones(1024)
    for _ in range(calls):
        loop(x).block_until_ready()
        # `getrusage` would count the parent's peak too.
        peak_kib = re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]
        pool = (x.device.memory_stats() or {}).get("bytes_in_use")
        print(json.dumps([int(peak_kib) * 1024 / 1e6, pool]), flush=True)

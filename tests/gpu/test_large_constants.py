"""Sets a profiled job beside a plain run, for a function that closes over a large array."""

import concurrent.futures
import os
import time

import pytest

from gpu.figures import AtMost
from gpu.recordings import python

pytestmark = [pytest.mark.bench, pytest.mark.timed]
MOST, CORES_FOR_A_JOB = 2, 4
# At exit, so as to count the saving of the profile. `getrusage` would count the parent's peak too.
JOB = """
import atexit, sys
atexit.register(lambda: print(open("/proc/self/status").read().split("VmHWM:")[1].split()[0]))
import jax, jax.numpy as jnp, numpy as np
w = np.random.default_rng(0).standard_normal((250 * int(sys.argv[1]), 1000), dtype=np.float32)
step = jax.jit(lambda x: jnp.tanh(w @ x) * 2 + 1)
for _ in range(4):
    step(jnp.ones(1000)).block_until_ready()
"""


@pytest.mark.parametrize("megabytes", [200, 1000])
def test_a_profile_takes_at_most_twice_the_time_and_memory(megabytes, tmp_path, figures):
    def cost(mode):
        began, options = time.monotonic(), f"-o {tmp_path}/{mode}.hloprof"
        ran = python("-c", JOB, megabytes, HLOPROF=mode, HLOPROF_OPTIONS=options)
        assert "hloprof: warning" not in ran.stderr and "hloprof: error" not in ran.stderr
        return time.monotonic() - began, int(ran.stdout.split()[-1]) * 1024 / 1e9

    at_once = max(len(os.sched_getaffinity(0)) // CORES_FOR_A_JOB, 1)
    with concurrent.futures.ThreadPoolExecutor(at_once) as pool:
        (plain_s, plain_gb), *profiled = pool.map(cost, ["", "stamp", "probe"])
    cells = {"plain_s": plain_s, "plain_gb": plain_gb}
    for mode, (seconds, gb) in zip(["stamp", "probe"], profiled, strict=True):
        cells[f"{mode}_time"] = AtMost(seconds / plain_s, MOST)
        cells[f"{mode}_memory"] = AtMost(gb / plain_gb, MOST)
    figures("constants", f"{megabytes} MB", **cells)

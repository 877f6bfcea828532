"""What probes take to compile for fusions of hundreds of cheap ops. It needs no GPU."""

import json
import statistics

import pytest

from gpu.figures import AtMost
from gpu.recordings import python

pytestmark = [pytest.mark.bench, pytest.mark.timed]
ROUNDS, MOST_PLAIN_COMPILES = 3, 3
JOB = """
import jax, sys, time
step = jax.jit(lambda key: (jax.random.normal(key, (9999,)), jax.random.gamma(key, 2.0, (9,))))
key, seconds = jax.random.key(0, impl=sys.argv[1]), []
for _ in range(4):
    began = time.perf_counter()
    jax.block_until_ready(step(key))
    seconds.append(time.perf_counter() - began)
print(seconds)
"""


@pytest.mark.parametrize("generator", ["unsafe_rbg", "threefry2x32"])
def test_random_numbers_get_their_probes_within_three_plain_compiles(generator, tmp_path, figures):
    def seconds(mode):
        env = {"HLOPROF": mode, "HLOPROF_OPTIONS": f"-o {tmp_path / 'p'}", "JAX_PLATFORMS": "cpu"}
        return json.loads(python("-c", JOB, generator, **env).stdout)

    rounds = [(seconds("")[0], seconds("probe")[2]) for _ in range(ROUNDS)]
    plain_s, probes_s = map(statistics.median, zip(*rounds, strict=True))
    ratio = AtMost(probes_s / plain_s, MOST_PLAIN_COMPILES)
    figures("random_numbers", generator, plain_s=plain_s, probes=ratio)

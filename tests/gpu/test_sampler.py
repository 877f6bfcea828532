"""What watching the host costs a step of 30 ms. It needs no GPU."""

import statistics
import time

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import hloprof
from gpu.figures import AtMost

pytestmark = [pytest.mark.bench, pytest.mark.timed]
STEP_S, STEPS, ROUNDS = 0.03, 5, 100
ARRAY = np.linspace(0, 1, 1 << 14)
WORK = {
    "Python": lambda count: sum(it * it for it in range(count)),
    "NumPy": lambda count: [np.sin(ARRAY)[0] for _ in range(count)],
    "Un-jitted ops": lambda count: [jnp.negative(x) for x in [jnp.ones(8)] * count],
}


def seconds(work):
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


@pytest.mark.parametrize("name", WORK)
def test_sampling_the_stack(name, figures):
    """The host is busy throughout, which is the worst case."""
    count = int(1000 * STEP_S / min(seconds(lambda: WORK[name](1000)) for _ in range(5)))
    jax.devices()

    def steps_s(**window):
        with hloprof.trace("stamp", modules=["none"], **window):
            # The sampler finds its pace.
            WORK[name](count if window else 10 * count)
            return statistics.median(seconds(lambda: WORK[name](count)) for _ in range(STEPS))

    ratios = []
    for _ in range(ROUNDS):
        # Outside a window there are no samples, but a call costs the same.
        before, watched, after = steps_s(steps=1), steps_s(), steps_s(steps=1)
        ratios.append(2 * watched / (before + after))
    low, median, high = np.percentile(ratios, [25, 50, 75])
    error = 1.58 * (high - low) / ROUNDS**0.5
    figures("sampler", name, added=AtMost(median - 1, 0.01, 0.01 + error), added_error=error)

"""How much longer a step takes under a profiler, with plain steps taking turns with it."""

import contextlib
import math
import time

import jax
import numpy as np

EVERY = 20
STREAM_PERIOD = 17
"""Host-wait stamps run in one step of so many."""
SETTLING = 32
"""In twice as many calls, a job has settled on its stamps."""
ROUNDS = 7
LEAST_ROUND_S = 0.1


def _seconds(step, count, waits):
    began, running = time.perf_counter(), None
    for _ in range(count):
        before, running = running, step()
        jax.block_until_ready(running if waits else before)
    jax.block_until_ready(running)
    return time.perf_counter() - began


def overheads(step, turns, waits=False, period=STREAM_PERIOD, settling=SETTLING):
    """The host launches a step while the one before runs, unless it `waits` for each.

    A round is a multiple of `period` steps, so that each holds as many stamps.
    """
    order = [*turns.items(), ("plain", contextlib.nullcontext)]
    # A turn may compile, after which XLA builds every program's graphs again.
    for _, turn in order + order:
        with turn():
            _seconds(step, settling, waits)
    count = period * math.ceil(LEAST_ROUND_S / _seconds(step, period, waits))
    seconds = {name: [] for name, _ in order}
    for number in range(ROUNDS):
        for name, turn in order[:: 1 if number % 2 else -1]:
            with turn():
                _seconds(step, 2, waits)
                seconds[name].append(_seconds(step, count, waits))

    def against_plain(name):
        low, median, high = np.percentile(np.divide(seconds[name], seconds["plain"]), [25, 50, 75])
        plain_us = 1e6 * np.median(seconds["plain"]) / count
        # McGill's 95% interval of a median.
        error = 1.58 * (high - low) / math.sqrt(ROUNDS)
        return {"added": median - 1, "error": error, "plain_us": plain_us}

    return {name: against_plain(name) for name in turns}

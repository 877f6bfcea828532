"""How much longer a step takes under a profiler, with plain steps taking turns with it."""

import contextlib
import math
import time

import jax
import numpy as np

EVERY = 20
"""A round is a multiple of this many steps, so that each holds as many recorded ones."""
ROUNDS = 7
LEAST_ROUND_S = 0.1


def _seconds(step, count, waits):
    began, running = time.perf_counter(), None
    for _ in range(count):
        before, running = running, step()
        jax.block_until_ready(running if waits else before)
    jax.block_until_ready(running)
    return time.perf_counter() - began


def overheads(step, turns, waits=False):
    """The host launches a step while the one before runs, unless it `waits` for each."""
    order = [*turns.items(), ("plain", contextlib.nullcontext)]
    # A turn may compile, after which XLA builds every program's graphs again.
    for _, turn in order + order:
        with turn():
            _seconds(step, 2, waits)
    count = EVERY * math.ceil(LEAST_ROUND_S / _seconds(step, EVERY, waits))
    seconds = {name: [] for name, _ in order}
    for number in range(ROUNDS):
        for name, turn in order[:: 1 if number % 2 else -1]:
            with turn():
                _seconds(step, 1, waits)
                seconds[name].append(_seconds(step, count, waits))

    def against_plain(name):
        low, median, high = np.percentile(np.divide(seconds[name], seconds["plain"]), [25, 50, 75])
        plain_us = 1e6 * np.median(seconds["plain"]) / count
        # McGill's 95% interval of a median.
        error = 1.58 * (high - low) / math.sqrt(ROUNDS)
        return {"added": median - 1, "error": error, "plain_us": plain_us}

    return {name: against_plain(name) for name in turns}

"""How much longer a step takes under a profiler, with plain steps taking turns with it."""

import contextlib
import math
import time
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import jax
import numpy as np
from hloprof._options import Options
from hloprof._probing import Schedule
from hloprof._window import Window

from hloprof._native import DEFAULT_BUDGET
from hloprof._recording import Recording

EVERY = 20
"""A round is a multiple of this many steps, so that each holds as many recorded ones."""
ROUNDS = 7
LEAST_ROUND_S = 0.1

Turn = Callable[[], contextlib.AbstractContextManager[Any]]


class Overhead(NamedTuple):
    fraction: float
    error: float
    plain_us: float

    def __str__(self) -> str:
        return f"{self.fraction:+.2%} ± {self.error:.2%}"


@contextlib.contextmanager
def job(ops: list[str], every: int = 1) -> Iterator[Turn]:
    """What HLOPROF=stamp sets up, except that it records only during its turns."""
    options = Options("stamp", ops, DEFAULT_BUDGET, window=Window(every=every))
    recording = Recording(options, Schedule.in_a_job(None), "nothing ran")

    @contextlib.contextmanager
    def turn() -> Iterator[None]:
        recording.start_for_process()
        try:
            yield
        finally:
            recording.stop_for_process()

    with contextlib.closing(recording):
        yield turn
        recording.wait()
        if not recording.session.finish().rows():
            raise RuntimeError("the job recorded nothing")


def _seconds(step: Callable[[], Any], count: int, waits: bool) -> float:
    began, running = time.perf_counter(), None
    for _ in range(count):
        before, running = running, step()
        jax.block_until_ready(running if waits else before)
    jax.block_until_ready(running)
    return time.perf_counter() - began


def overheads(
    step: Callable[[], Any], turns: Mapping[str, Turn], waits: bool = False
) -> dict[str, Overhead]:
    """The host launches a step while the one before runs, unless it `waits` for each."""
    order = [*turns.items(), ("plain", contextlib.nullcontext)]
    # A turn may compile, after which XLA builds every program's graphs again.
    for _, turn in order + order:
        with turn():
            _seconds(step, 2, waits)
    count = EVERY * math.ceil(LEAST_ROUND_S / _seconds(step, EVERY, waits))
    seconds: dict[str, list[float]] = {name: [] for name, _ in order}
    for number in range(ROUNDS):
        for name, turn in order[:: 1 if number % 2 else -1]:
            with turn():
                _seconds(step, 1, waits)
                seconds[name].append(_seconds(step, count, waits))

    def against_plain(name: str) -> Overhead:
        low, median, high = np.percentile(np.divide(seconds[name], seconds["plain"]), [25, 50, 75])
        plain_us = 1e6 * np.median(seconds["plain"]) / count
        # McGill's 95% interval of a median.
        return Overhead(median - 1, 1.58 * (high - low) / math.sqrt(ROUNDS), plain_us)

    return {name: against_plain(name) for name in turns}

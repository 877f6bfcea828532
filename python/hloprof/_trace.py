"""`hloprof.trace`."""

import contextlib
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager

from hloprof._native import DEFAULT_BUDGET, DEFAULT_MODE, Options, Profile
from hloprof._requirements import require_jax

Patterns = str | Sequence[str] | None


def trace(
    mode: str = DEFAULT_MODE,
    ops: Patterns = None,
    *,
    modules: Patterns = None,
    skip: int = 0,
    steps: int | None = None,
    seconds: float | None = None,
    every: int = 1,
    budget: int = DEFAULT_BUDGET,
    kernel_details: bool = False,
) -> AbstractContextManager[Profile]:
    """Records the JAX programs that this thread calls in a `with` block.

    It gives a profile that can be read once the block has ended, also by an exception. If nothing
    was recorded, the profile has no rows, and a warning says why.

    Args:
      mode, ops, budget, kernel_details: As for `measure`.
      modules: Glob patterns. Only programs whose names match, such as "train_*", are recorded.
      skip: How many calls of each program run plain first.
      steps: How many calls of each program are recorded.
      seconds: For how long, from the first recorded call. Compiles do not count.
      every: One call in this many is recorded.
    """
    common = (mode, ops, budget, kernel_details)
    options = Options.for_trace(common, modules, skip, steps, seconds, every)
    require_jax(needs_hook=False)
    return _recorded(options)


@contextlib.contextmanager
def _recorded(options: Options) -> Iterator[Profile]:
    from hloprof._profiler import Profiler

    profiler, profile, ended_well = Profiler(options), Profile._pending(), False
    with contextlib.closing(profiler):
        try:
            profiler.follow_thread()
            with profiler.on_this_thread():
                yield profile
            ended_well = True
        finally:
            profiler.session.end_block(profile, ended_well)

"""Runs `jax.profiler`'s tracer without its files."""

import contextlib
from collections.abc import Callable

import jax
from jax._src import profiler
from jax._src.lib import _profiler


def start_tracer() -> Callable[[], bytes]:
    """Gives what stops it. A trace that another thread wants to start waits meanwhile."""
    state, options = profiler._profile_state, jax.profiler.ProfileOptions()
    options.python_tracer_level, options.host_tracer_level, options.enable_hlo_proto = 0, 0, False
    # A host callback of the step that is being traced may come here.
    if not state.lock.acquire(blocking=False):
        raise RuntimeError("another trace was running")
    with contextlib.ExitStack() as stack:
        stack.callback(state.lock.release)
        if any(getattr(state, name, None) for name in ("session", "profile_session")):
            raise RuntimeError("the program's own jax.profiler trace was running")
        session, held = _profiler.ProfilerSession(options), stack.pop_all()

    def stop() -> bytes:
        with held:
            return bytes(session.stop())

    return stop

"""All that these tests need of the private names of hloprof and JAX."""

import contextlib
import os
import sys
from unittest import mock

import jax
from jax._src import compiler
from jax._src.lib import _profiler


def around_compiles(context):
    """While this is entered, each compile by XLA runs inside `context()`."""
    real = compiler.backend_compile_and_load

    def compile_and_load(*arguments, **keywords):
        with context():
            return real(*arguments, **keywords)

    return mock.patch.object(compiler, "backend_compile_and_load", compile_and_load)


def cheapest_trace():
    """The options of jax.profiler without Python's calls."""
    options = jax.profiler.ProfileOptions()
    options.python_tracer_level = 0
    return options


@contextlib.contextmanager
def unsaved_trace():
    """jax.profiler's session, without the seconds that it takes to save. The list gets its data."""
    session, data = _profiler.ProfilerSession(cheapest_trace()), []
    try:
        yield data
    finally:
        data.append(session.stop_and_get_profile_data())


@contextlib.contextmanager
def job(path, ops=(), every=1, stamps=""):
    """What HLOPROF=stamp sets up. It records only inside the context manager that this gives."""
    from hloprof._native import Options
    from hloprof._profiler import Profiler

    words = [f"--every={every}", *(f"--op={op}" for op in ops)]
    with mock.patch.dict(os.environ, HLOPROF_STAMPS=stamps):
        profiler = Profiler(Options.for_environment("stamp", words, path))

    @contextlib.contextmanager
    def turn():
        profiler._recording.take_process(True)
        try:
            yield
        finally:
            profiler.leave_process()

    with contextlib.closing(profiler):
        yield turn
        # It fails if the job recorded nothing.
        profiler.session.end_job(True, sys.stdout.flush)

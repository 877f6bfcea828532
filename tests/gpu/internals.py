"""All that these tests need of the private names of hloprof and JAX."""

import contextlib
import sys
import tempfile
from pathlib import Path
from unittest import mock

from jax._src import compiler


def around_compiles(context):
    """While this is entered, each compile by XLA runs inside `context()`."""
    real = compiler.backend_compile_and_load

    def compile_and_load(*arguments, **keywords):
        with context():
            return real(*arguments, **keywords)

    return mock.patch.object(compiler, "backend_compile_and_load", compile_and_load)


@contextlib.contextmanager
def job(ops, every=1):
    """What HLOPROF=stamp sets up. It records only inside the context manager that this gives."""
    from hloprof._native import Options
    from hloprof._profiler import Profiler

    words = [f"--every={every}", *(f"--op={op}" for op in ops)]
    folder = tempfile.TemporaryDirectory()
    path = Path(folder.name, "job.hloprof")
    profiler = Profiler(Options.for_environment("stamp", words, path))

    @contextlib.contextmanager
    def turn():
        profiler._recording.take_process(True)
        try:
            yield
        finally:
            profiler.leave_process()

    with folder, contextlib.closing(profiler):
        yield turn
        # It fails if the job recorded nothing.
        profiler.session.end_job(True, sys.stdout.flush)

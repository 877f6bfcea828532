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
    from hloprof import _scope
    from hloprof._native import Options
    from hloprof._recording import Recording

    words = [f"--every={every}", *(f"--op={op}" for op in ops)]
    folder = tempfile.TemporaryDirectory()
    path = Path(folder.name, "job.hloprof")
    recording = Recording(Options.for_environment("stamp", words, path))

    @contextlib.contextmanager
    def turn():
        _scope.set_for_process(recording)
        try:
            yield
        finally:
            _scope.set_for_process(None)

    with folder, contextlib.closing(recording.session):
        yield turn
        # It fails if the job recorded nothing.
        recording.session.end_job(True, sys.stdout.flush)

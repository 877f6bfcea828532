"""All that these tests need of the private names of hloprof and JAX."""

import contextlib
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
    from hloprof._native import DEFAULT_BUDGET
    from hloprof._options import Options
    from hloprof._probing import Schedule
    from hloprof._recording import Recording
    from hloprof._window import Window

    options = Options("stamp", ops, DEFAULT_BUDGET, window=Window(every=every))
    recording = Recording(options, Schedule.in_a_job(None), "nothing ran")

    @contextlib.contextmanager
    def turn():
        recording.start_for_process()
        try:
            yield
        finally:
            recording.stop_for_process()

    with contextlib.closing(recording):
        yield turn
        recording.wait()
        assert recording.session.finish().rows(), "the job recorded nothing"

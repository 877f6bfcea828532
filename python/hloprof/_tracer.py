"""`trace` mode's use of JAX, by its public names alone. `session/src/tracing/` says what for."""

import contextlib
import functools
import socket
import tempfile
import threading
from collections.abc import Callable, Iterator
from pathlib import Path
from types import FunctionType
from typing import Any

import jax

from hloprof import _mosaic, _source_lines
from hloprof._native import TraceSession

_sessions: list[TraceSession] = []
# The threads that are starting or stopping a trace of hloprof's.
_at_work: set[int] = set()


@contextlib.contextmanager
def _own_call() -> Iterator[None]:
    _at_work.add(threading.get_ident())
    try:
        yield
    finally:
        _at_work.remove(threading.get_ident())


def wait_for_arrays() -> None:
    for array in jax.live_arrays():
        with contextlib.suppress(RuntimeError):
            array.block_until_ready()


@functools.cache
def _computation_class() -> Any:
    return type(jax.jit(lambda: 0).lower().compiler_ir("hlo"))


class Tracer:
    source_lines = staticmethod(_source_lines.lines_of)
    wait_for_arrays = staticmethod(wait_for_arrays)

    def machine(self) -> dict[str, Any]:
        devices = jax.local_devices()
        is_gpu = devices[0].platform == "gpu"
        if not is_gpu and devices[0].platform != "cpu":
            raise RuntimeError(f"hloprof reads no trace of the platform {devices[0].platform}")
        return {
            "is_gpu": is_gpu,
            "ids": {it.local_hardware_id if is_gpu else at: it.id for at, it in enumerate(devices)},
            "host": socket.gethostname(),
            "process": jax.process_index() if jax.process_count() > 1 else None,
        }

    def start(self, is_gpu: bool) -> None:
        options = jax.profiler.ProfileOptions()
        # The CPU's ops are host events.
        options.python_tracer_level, options.host_tracer_level = 0, 0 if is_gpu else 2
        with contextlib.ExitStack() as stack:
            self._folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="hloprof"))
            with _own_call():
                jax.profiler.start_trace(self._folder, profiler_options=options)
            self._removal = stack.pop_all()

    def stop(self) -> bytes:
        with self._removal, _own_call():
            jax.profiler.stop_trace()
            (file,) = Path(self._folder).rglob("*.xplane.pb")
            return file.read_bytes()

    def text_of(self, proto: bytes) -> str:
        return str(_computation_class()(proto).as_hlo_module().to_string())


def _with_the_tracer_free(work: Callable[[], Any]) -> Any:
    for session in _sessions:
        work = functools.partial(session.give_way, work)
    return work()


def _giving_way(original: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    if threading.get_ident() in _at_work:
        return original(*args, **kwargs)
    return _with_the_tracer_free(lambda: original(*args, **kwargs))


def _reroute(function: Any) -> None:
    """In place, as the job may have imported its name already."""

    def trampoline(*args: Any, _hloprof: Any, **kwargs: Any) -> Any:
        return _hloprof(*args, **kwargs)

    if not isinstance(function, FunctionType) or function.__closure__:
        return
    original = FunctionType(function.__code__, function.__globals__, None, function.__defaults__)
    original.__kwdefaults__, vars(function)["__wrapped__"] = function.__kwdefaults__, original
    function.__kwdefaults__ = {"_hloprof": functools.partial(_giving_way, original)}
    function.__code__, function.__defaults__ = trampoline.__code__, None


@functools.cache
def _give_way() -> None:
    """A process has one tracer, and the job may want it."""
    session_class = getattr(jax.profiler, "ProfileSession", None)
    _reroute(session_class.start if session_class else jax.profiler.start_trace)
    _reroute(jax.profiler.stop_trace)
    _mosaic.give_way(_with_the_tracer_free)


def begin(session: TraceSession) -> None:
    _give_way()
    _with_the_tracer_free(session.begin)
    _sessions.append(session)


def forget(session: object) -> None:
    _sessions[:] = [it for it in _sessions if it is not session]

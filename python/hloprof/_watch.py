"""Tells each session's watch of JAX's compiles, by way of `jax.monitoring`."""

import contextlib
import functools
import itertools
import linecache
import os
import sysconfig
import threading
import time
from collections.abc import Iterator
from types import CodeType
from typing import TYPE_CHECKING, Any

import jax

from hloprof import _arguments, _source_lines
from hloprof._native import Watch

if TYPE_CHECKING:
    from hloprof._profiler import Profiler

_TRACING = ("jaxpr_trace_duration", "jaxpr_to_mlir_module_duration")
_COMPILE = "backend_compile_duration"
_LONGEST_LINE = 300

# With the one thread that each follows, or None for all.
_watching: "dict[Profiler, tuple[Watch, int | None]]" = {}


def _of_this_thread() -> "Iterator[tuple[Profiler, Watch]]":
    for profiler, (watch, thread) in _watching.copy().items():
        if thread in (None, threading.get_ident()):
            yield profiler, watch


def _on_event(event: str, start_time: float, end_time: float, **details: Any) -> None:
    function = _source_lines.printable(str(details.get("fun_name", "")))
    for profiler, watch in _of_this_thread():
        if event.endswith(_TRACING):
            watch.note_tracing(function, end_time - start_time)
        elif event.endswith(_COMPILE):
            call = _arguments.of_call_in_progress()
            watch.note_compile(function, end_time - start_time, call)
            profiler.after_compile(is_called=call is not None)


def note_upload(size: int) -> None:
    for _, watch in _of_this_thread():
        watch.note_upload(size)


@contextlib.contextmanager
def hidden_from_others(profiler: "Profiler") -> Iterator[None]:
    """They do not see its programs, and would call the device idle."""
    began = time.monotonic()
    try:
        yield
    finally:
        for other, watch in _of_this_thread():
            if other is not profiler:
                watch.note_own_work(time.monotonic() - began)


def _describe(code: CodeType, offset: int, number: int | None) -> tuple[str, str, str]:
    """An instruction's `file:line`, that line, and its expression where Python knows it."""
    if number is None:  # As for a loop's jump back, which goes with the instruction before it.
        earlier = [it for start, _, it in code.co_lines() if it and start <= offset]
        number = earlier[-1] if earlier else code.co_firstlineno
    line = expression = linecache.getline(code.co_filename, number).strip()
    with contextlib.suppress(AttributeError, StopIteration, TypeError, ValueError, IndexError):
        positions = code.co_positions()  # type: ignore[attr-defined, unused-ignore]
        first, last, start, end = next(itertools.islice(positions, offset // 2, None))
        lines = [
            it.encode() for it in linecache.getlines(code.co_filename)[(first or 1) - 1 : last]
        ]
        lines[-1] = lines[-1][:end]
        expression = b"".join(lines)[start:].decode(errors="replace")
    source = f"{_source_lines.as_in_hlo(code.co_filename)}:{number}"
    return _source_lines.printable(source), line[:_LONGEST_LINE], expression


@functools.cache
def _listen() -> None:
    jax.monitoring.register_event_time_span_listener(_on_event)
    os.register_at_fork(after_in_child=_watching.clear)
    os.register_at_fork(after_in_child=Watch.restore_switch_interval)


def start(profiler: "Profiler", on_any_thread: bool) -> Watch:
    _listen()
    folders = {
        "jax": os.path.dirname(jax.__file__),
        "hloprof": os.path.dirname(__file__),
        "standard_library": sysconfig.get_path("stdlib"),
    }
    watch = Watch(profiler.session, {key: f"{it}/" for key, it in folders.items()}, _describe)
    _watching[profiler] = watch, None if on_any_thread else threading.get_ident()
    return watch


def stop(profiler: "Profiler") -> None:
    if found := _watching.pop(profiler, None):
        found[0].end()

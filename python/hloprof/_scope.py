"""Which recording a call belongs to: the innermost one of its thread, or else the process's."""

import contextlib
import threading
from collections.abc import Iterator
from typing import TYPE_CHECKING

from hloprof._jax_private import routing

if TYPE_CHECKING:
    from hloprof._recording import Recording

_PLAIN_KEY = 0


class _Thread(threading.local):
    def __init__(self) -> None:
        self.recordings: list[Recording | None] = []


_thread = _Thread()
_of_process: "Recording | None" = None


def current() -> "Recording | None":
    return _thread.recordings[-1] if _thread.recordings else _of_process


def show_key(host: object = None) -> None:
    """Tells JAX's fast path the new key of `host`, or of this thread."""
    if _of_process and _of_process.host is host:
        routing.set_process_key(_of_process.host.key)
    else:
        keys = [it.host.key if it else _PLAIN_KEY for it in _thread.recordings]
        routing.set_thread_key(keys[-1] if keys else None)


def set_for_process(recording: "Recording | None") -> None:
    global _of_process
    _of_process = recording
    routing.set_process_key(recording.host.key if recording else None)


@contextlib.contextmanager
def on_this_thread(recording: "Recording | None") -> Iterator[None]:
    recordings = _thread.recordings
    recordings.append(recording)
    show_key()
    try:
        yield
    finally:
        recordings.remove(recording)
        show_key()

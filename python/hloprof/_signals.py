"""Tells the job's own exceptions from hloprof's."""

import signal
import traceback
from types import TracebackType


def passes_through_a_handler(trace: TracebackType | None) -> bool:
    handlers = map(signal.getsignal, signal.valid_signals())
    codes = [getattr(getattr(it, "func", it), "__code__", None) for it in handlers]
    return any(frame.f_code in codes for frame, _ in traceback.walk_tb(trace))

"""XLA's threads flush denormals to zero, which would change constants as they print or parse."""

import contextlib
import ctypes
import sys
from collections.abc import Iterator

_FE_DFL_ENV = ctypes.c_void_p(-1)


@contextlib.contextmanager
def keeping_denormals() -> Iterator[None]:
    if sys.platform != "linux":
        yield
        return
    libc, saved = ctypes.CDLL(None), ctypes.create_string_buffer(256)
    libc.fegetenv(saved)
    libc.fesetenv(_FE_DFL_ENV)
    try:
        yield
    finally:
        libc.fesetenv(saved)

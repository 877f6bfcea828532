"""Between XLA's module protos and HLO text."""

import contextlib
import ctypes
from collections.abc import Iterator
from typing import Any

from jaxlib import _hlo  # type: ignore[attr-defined]

_FE_DFL_ENV = ctypes.c_void_p(-1)


@contextlib.contextmanager
def keeping_denormals() -> Iterator[None]:
    """A thread may flush them to zero, which would change constants as they print or parse."""
    libc, saved = ctypes.CDLL(None), ctypes.create_string_buffer(256)
    libc.fegetenv(saved)
    libc.fesetenv(_FE_DFL_ENV)
    try:
        yield
    finally:
        libc.fesetenv(saved)


@keeping_denormals()
def proto_to_text(proto: bytes) -> str:
    """With every constant in full."""
    module, options = _hlo.HloModule.from_serialized_hlo_module_proto(proto), _hlo.HloPrintOptions()
    options.print_large_constants = True
    return str(module.to_string(options))


@keeping_denormals()
def final_text(executable: Any) -> str:
    """Without its large constants."""
    return str(executable.hlo_modules()[0].to_string())


@keeping_denormals()
def text_to_proto(text: str) -> bytes:
    return bytes(_hlo.hlo_module_from_text(text).as_serialized_hlo_module_proto())

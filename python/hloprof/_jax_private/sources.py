"""What each program was lowered to, from which more builds of it are compiled."""

import contextlib
import copy
import functools
import gc
import math
import os
import re
import tempfile
import threading
import time
import weakref
from collections.abc import Callable
from typing import Any

import jax
from jax._src import dispatch
from jax._src.interpreters import pxla

from hloprof._jax_private.compiling import CompileRequest, clone_of, donates
from hloprof._jax_private.signature import COUNTS, require_same_placement, stub_of
from hloprof._jax_private.text import keeping_denormals

_LARGEST_PROTO_IN_MEMORY = 32 << 20
# Not all of JAX: `pmap`, `checkify` and the like wrap a function of the user's.
_LIBRARY_FUNCTION = re.compile(
    f" at {re.escape(os.path.dirname(jax.__file__))}/_src/"
    r"(numpy/|nn/|ops/|random|prng|array|dispatch|lax/(?!control_flow))"
)


class _Thread(threading.local):
    wants_request = False


_thread = _Thread()
_sources: "weakref.WeakKeyDictionary[Any, Source | None]" = weakref.WeakKeyDictionary()
_time: Any = dispatch.log_elapsed_time
_compile_lowering: Any = pxla.MeshComputation.compile


class _Asked(BaseException):
    """Carries a request out of JAX, in place of compiling it."""


class Source:
    """What JAX lowered a program to. More builds can be compiled from it."""

    compile_s: float | None = None

    def __init__(self, lowering: Any, *args: Any, **kwargs: Any) -> None:
        self._lowering, self._args, self._kwargs = copy.copy(lowering), args, kwargs
        self._lowering._executable, self.module = None, lowering._hlo

    @property
    def is_library_function(self) -> bool:
        described = self._lowering.compile_args.get("all_args_info")
        return bool(described and _LIBRARY_FUNCTION.search(str(described.debug_info.func_src_info)))

    @property
    def donates(self) -> bool:
        return donates(self.module)

    @property
    def device_count(self) -> int:
        return int(math.prod(self.module.operation.attributes[name].value for name in COUNTS))

    def request(self) -> CompileRequest:
        # JAX keeps each executable under its module, and would not ask for that one again.
        return self._request_for(clone_of(self.module))

    def stub_request(self, plain: Any) -> CompileRequest:
        return self._request_for(stub_of(self.module, plain)).with_given_shardings()

    def _request_for(self, module: Any) -> CompileRequest:
        lowering = copy.copy(self._lowering)
        lowering._hlo, _thread.wants_request = module, True
        try:
            _compile_lowering(lowering, *self._args, **self._kwargs)
        except _Asked as asked:
            return CompileRequest(*asked.args)
        finally:
            _thread.wants_request = False
        raise NotImplementedError("JAX compiled it in a way that hloprof does not know")


class FinalModule:
    """The module of a plain executable, after XLA's last pass."""

    def __init__(self, source: Source, plain: Any) -> None:
        self.source, self._plain = source, plain

    def replaced_by(self, plain: Any) -> "FinalModule":
        require_same_placement(self._plain, plain)
        return FinalModule(self.source, plain)

    @keeping_denormals()
    def contents(self) -> tuple[str, bytes]:
        (module,) = self._plain.hlo_modules()
        self._proto = _kept(proto := module.as_serialized_hlo_module_proto())
        return module.to_string(), proto

    def wrapped_ops(self) -> dict[str, str]:
        (module,) = self._plain.hlo_modules()
        ops = (op for computation in module.computations() for op in computation.instructions())
        starts = (op for op in ops if op.opcode.name == "kAsyncStart")
        return {start.name: start.async_wrapped_root().name for start in starts}

    def request(self, is_stub: bool, donates: bool) -> CompileRequest:
        request = self.source.stub_request(self._plain) if is_stub else self.source.request()
        request.plain, request.constants = self._plain, self._proto
        return (request if donates else request.without_donation()).for_a_final_module()


def _kept(proto: bytes) -> Callable[[], bytes]:
    """It is as large as the constants, and XLA takes seconds for each GB to make it again."""
    if len(proto) <= _LARGEST_PROTO_IN_MEMORY:
        return lambda: proto
    with tempfile.TemporaryFile() as file:
        file.write(proto)
        descriptor = os.dup(file.fileno())
    read = functools.partial(os.pread, descriptor, len(proto), 0)
    weakref.finalize(read, os.close, descriptor).atexit = False
    return read


def _remember(
    compiled: Any, lowering: Any, took_s: float | None, /, *args: Any, **kwargs: Any
) -> None:
    with contextlib.suppress(Exception):  # One that was compiled for absent devices cannot run.
        if _sources.get(compiled.unsafe_call) is None:
            _sources[compiled.unsafe_call] = source = Source(lowering, *args, **kwargs)
            source.compile_s = took_s


def source_of(identity: Any) -> Source | None:
    # Nothing leads back from what `.compile()` gave before JAX was intercepted.
    for found in () if identity in _sources else gc.get_objects():
        if type(found) is pxla.MeshComputation and (compiled := vars(found).get("_executable")):
            _remember(compiled, found, None)
    return _sources.setdefault(identity)


def compile_plain(lowering: Any, *args: Any, **kwargs: Any) -> Any:
    """As JAX would, but the source is remembered."""
    began = time.perf_counter()
    compiled = _compile_lowering(lowering, *args, **kwargs)
    _remember(compiled, lowering, time.perf_counter() - began, *args, **kwargs)
    return compiled


def time_unless_asking(*args: Any, **kwargs: Any) -> Any:
    """JAX would tell its log and listeners of a compile, though a request is only handed out."""
    return contextlib.nullcontext() if _thread.wants_request else _time(*args, **kwargs)


def hand_out_if_asking(arguments: dict[str, Any]) -> None:
    """Comes before each of JAX's compiles."""
    if _thread.wants_request:
        raise _Asked(arguments)

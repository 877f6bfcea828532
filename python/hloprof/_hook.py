"""Compiles a program with its final HLO replaced."""

import contextlib
import functools
import socket
import threading
from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import Any

import jax
import jaxlib.version

from hloprof import _native
from hloprof._jax_private import module_name, text_to_proto
from hloprof._jax_private.compiling import CompileRequest, platform_of, process_index
from hloprof._jax_private.signature import require_same_placement
from hloprof._jax_private.transformation import Attachment

Rewrite = Callable[[bytes], bytes | None]
"""From the module that XLA made to the one to compile, or None to keep it."""

_rewrites: dict[str, Rewrite] = {}
_name_locks: defaultdict[str, threading.RLock] = defaultdict(threading.RLock)
_setup_lock = threading.Lock()


def _key(name: str) -> str:
    """XLA replaces the characters that HLO does not allow in a name."""
    return "".join(it for it in name if it.isascii() and it.isalnum())


def _hook(proto: bytes) -> bytes | None:
    # The autotuner's trial modules come by too. Changing one would change which kernel XLA picks.
    rewrite = _rewrites.pop(_key(module_name(proto)), None)
    return rewrite(proto) if rewrite else None


_attachment = Attachment(_hook)


@contextlib.contextmanager
def turn_of(name: str, platform: str, wants_hook: bool = False) -> Iterator[None]:
    """The hook knows a module only by name, so two of one name take turns."""
    with _name_locks[_key(name)], _attachment.during_compile(platform, wants_hook):
        yield


@functools.cache
def _register(platform: str) -> None:
    # The stream's target comes first, as registering it shows the shim XLA's interface.
    for target, handler in reversed(_native.stamp_handlers(platform).items()):
        if not _native.registers_itself(target, platform, jaxlib.version.__version__):
            jax.ffi.register_ffi_target(target, handler, platform=_native.xla_name(platform))


def clock_of(device: Any) -> tuple[str, int]:
    """What XLA tells a stamp. The number differs from JAX's id in a job of several processes."""
    platform = platform_of(device.client)
    return platform, device.id if platform == "cpu" else device.local_hardware_id


def set_up(devices: list[Any]) -> None:
    """Waits for the first program, as it needs the back end, which the job may configure."""
    with _setup_lock:
        _register(platform_of(devices[0].client))
        for device in devices:
            _native.open_device(*clock_of(device), device.id, socket.gethostname(), process_index())


def compile_rewritten(request: CompileRequest, rewrite: Rewrite) -> Any:
    key, errors = _key(request.name), []

    def on_xlas_thread(proto: bytes) -> bytes | None:
        try:
            return rewrite(proto)
        except Exception as error:
            errors.append(error)
            return None

    with turn_of(request.name, request.platform, wants_hook=True):
        _rewrites[key] = on_xlas_thread
        try:
            executable = request.bypassing_the_cache()
        except jax.errors.JaxRuntimeError as error:
            # A Ctrl-C during the compile is raised as the hook starts. XLA keeps only its text.
            if str(error).rstrip(": \n").endswith("KeyboardInterrupt"):
                raise KeyboardInterrupt from None
            raise
        finally:
            was_missed = _rewrites.pop(key, None)
            if errors:
                raise errors[0]
    if was_missed:
        raise NotImplementedError("XLA never called the compiler hook")
    return executable


def compile_text(request: CompileRequest, text: str) -> Any:
    """Compiles `text`, a scheduled module, in place of the request's program."""
    parsed = text_to_proto(text)
    executable = compile_rewritten(
        request, lambda proto: _native.completed_proto(parsed, request.constants(), proto)
    )
    if request.plain is not None:
        require_same_placement(request.plain, executable)
    return executable

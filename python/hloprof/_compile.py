"""Compiles the programs of a session with stamps, and plainly where that fails."""

import contextlib
import dataclasses
import functools
import itertools
import re
import threading
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from typing import Any

import jax
from jax.extend.xla import PipelineStage, register_hlo_module_transformation

from hloprof import _native
from hloprof._jax_private import (
    CompileRequest,
    intercept_compiles,
    module_name,
    proto_to_texts,
    text_to_proto,
)
from hloprof._native import HloprofError, Progress, Session

_FFI_PLATFORMS = {"cpu": "cpu", "cuda": "CUDA"}
_LONGEST_CAUSE = 400
_HOOK_LOSES_DONATION = jax.__version_info__ < (0, 11)
# Elsewhere, code made for a donated argument could then write into an array that is the caller's.
_COPIES_WRITTEN_ARGUMENTS = {"cpu"}


@dataclasses.dataclass
class _Attempt:
    """One compile, as the hook sees it from XLA's thread."""

    session: Session
    platform: str
    mode: str
    progress: Progress
    hook_ran: bool = False
    module_id: int | None = None
    error: Exception | None = None


# It is part of jit's cache key, so code compiled inside a session never runs outside it.
_thread_session_number: Any = jax.make_user_context(None)
_thread_sessions: dict[int, Session] = {}
_process_session: Session | None = None
_attempts: dict[str, _Attempt] = {}
# The hook knows a module only by name, so two of one name take turns.
_name_locks: defaultdict[str, threading.RLock] = defaultdict(threading.RLock)
_setup_lock = threading.Lock()
_session_numbers = itertools.count()


def record_process(session: Session) -> None:
    """Everything compiled from now on belongs to `session`."""
    global _process_session
    _process_session = session


@contextlib.contextmanager
def thread_recorder(session: Session) -> Iterator[Callable[[], AbstractContextManager[Any]]]:
    """Gives a context in which this thread's calls are compiled anew, and belong to `session`."""
    number = next(_session_numbers)
    _thread_sessions[number] = session
    try:
        yield lambda: _thread_session_number(number)
    finally:
        del _thread_sessions[number]


def _key(name: str) -> str:
    """XLA replaces the characters that HLO does not allow in a name."""
    return re.sub(r"[^A-Za-z0-9]", "", name)


def _hook(proto: bytes) -> bytes | None:
    # The autotuner's trial modules come by too. Changing one would change which kernel XLA picks.
    attempt = _attempts.get(_key(module_name(proto)))
    if attempt is None or attempt.hook_ran:
        return None
    attempt.hook_ran = True
    try:
        attempt.progress.stage("rewriting")
        whole, short = proto_to_texts(proto)
        rewritten = attempt.session.rewrite(whole, short, attempt.platform, attempt.mode)
        if rewritten is None:
            return None
        attempt.module_id, text = rewritten
        return text_to_proto(text)
    except Exception as error:
        attempt.error = error
        return None
    finally:
        attempt.progress.stage("generating code")


@functools.cache
def _set_up(platform: str) -> None:
    """Waits for the first compile, as it starts the back end, which the program may configure."""
    handler = _native.stamp_handler(platform)
    jax.ffi.register_ffi_target(_native.STAMP_TARGET, handler, platform=_FFI_PLATFORMS[platform])
    register_hlo_module_transformation(
        _hook, name=f"hloprof_{platform}", stage=PipelineStage.POST_SCHEDULER, platforms=platform
    )


def _require_room(executable: Any, request: CompileRequest) -> None:
    """Split values take real memory, and running out of it would break the program."""
    used = executable.get_compiled_memory_stats()
    added = used.temp_size_in_bytes + used.output_size_in_bytes - used.alias_size_in_bytes
    for device in request.local_devices:
        pool = device.memory_stats() or {}
        taken = max(pool.get("bytes_in_use", 0), used.argument_size_in_bytes)
        if pool.get("bytes_limit") and added > (free := pool["bytes_limit"] - taken):
            raise HloprofError(
                f"it needs {added / 1e9:.1f} GB, and {device} has {free / 1e9:.1f} GB free. "
                "Select fewer ops"
            )


def _try(request: CompileRequest, attempt: _Attempt) -> Any:
    key = _key(request.name)
    _attempts[key] = attempt
    try:
        executable = request.bypassing_the_cache()
        if attempt.error is not None:
            raise attempt.error
        if attempt.mode == "split" and attempt.module_id is not None:
            _require_room(executable, request)
    except BaseException:
        if attempt.module_id is not None:
            attempt.session.forget(attempt.module_id)
        raise
    finally:
        del _attempts[key]
    if not attempt.hook_ran:
        attempt.session.warn(f"{request.name} was left alone: XLA never called the compiler hook")
    return executable


def _cause(error: Exception) -> str:
    text = " ".join(str(error).split())
    return text if len(text) <= _LONGEST_CAUSE else text[:_LONGEST_CAUSE] + "…"


def _with_stamps(request: CompileRequest, session: Session, progress: Progress) -> Any:
    try:
        with _setup_lock:
            _set_up(request.platform)
        for device in request.local_devices:
            ordinal = device.local_hardware_id
            Session.open_device(request.platform, device.id if ordinal is None else ordinal)
    except Exception as error:
        session.warn(f"programs on {request.platform} were left alone: {_cause(error)}")
        return request.as_usual()

    if _HOOK_LOSES_DONATION and request.donates:
        if request.platform not in _COPIES_WRITTEN_ARGUMENTS:
            request = request.without_donation()
        session.warn(
            f"{request.name} runs without donation, which JAX 0.10 loses in a rewrite. "
            "It copies those arguments and uses more memory: upgrade JAX to avoid that"
        )

    # A failure is ours only if a plainer compile works, so warnings wait until one has.
    failures: list[tuple[str, str]] = []
    for mode in dict.fromkeys([session.mode, "stamp"]):
        try:
            executable = _try(request, _Attempt(session, request.platform, mode, progress))
        except Exception as error:
            failures.append((mode, _cause(error)))
            progress.stage(f"{mode} mode failed, trying again without it")
        else:
            outcome = f"was profiled in {mode} mode"
            break
    else:
        executable, outcome = request.as_usual(), "was left alone"
    for mode, cause in failures:
        session.warn(f"{request.name} {outcome}, as {mode} mode failed: {cause}")
    return executable


def _compile(request: CompileRequest) -> Any:
    session = _thread_sessions.get(_thread_session_number.value, _process_session)
    with _name_locks[_key(request.name)]:
        if session is None or not request.can_run:
            return request.as_usual()
        with contextlib.closing(Progress(request.name, "optimizing and autotuning")) as progress:
            return _with_stamps(request, session, progress)


intercept_compiles(_compile)

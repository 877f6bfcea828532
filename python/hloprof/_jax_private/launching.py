"""A program that the job calls, as a session sees it."""

import contextlib
import copy
import dataclasses
import weakref
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jax._src import array
from jax._src.interpreters import pxla
from jaxlib.mlir import ir

from hloprof._jax_private.compiling import name_of, platform_of, process_index
from hloprof._jax_private.sources import FinalModule, source_of

_SMALL_ARGUMENT_BYTES = 4096
_run_executable: Any = pxla.ExecuteReplicated.__call__


@dataclasses.dataclass(frozen=True)
class _Watched:
    """Takes an executable's place, and hands over each step's token, or None if it has effects."""

    _build: Any
    _on_launched: Callable[[Any], None]

    def __getattr__(self, name: str) -> Any:
        return getattr(self._build, name)

    def execute_sharded(self, buffers: Any, with_tokens: bool = False) -> Any:
        results = self._build.execute_sharded(buffers, with_tokens=True)
        self._on_launched(None if with_tokens else results.consume_token())
        return results


@dataclasses.dataclass(frozen=True)
class Launcher:
    """Runs one compiled program on flat arguments, as JAX would."""

    identity: Any

    @property
    def devices(self) -> list[Any]:
        return list(self.identity._local_devices)

    @property
    def _source(self) -> Any:
        return source_of(self.identity)

    def describe(self) -> dict[str, Any]:
        plain, source = self.identity, self._source
        effects = plain.ordered_effects or plain.has_unordered_effects or plain.has_host_callbacks
        platform, is_async = platform_of(plain.backend), "jax_cpu_enable_async_dispatch"
        return {
            "name": name_of(source.module)
            if source
            else plain.xla_executable.hlo_modules()[0].name,
            "platform": platform,
            "devices": len(self.devices),
            "spans_processes": bool(source and source.device_count > len(self.devices)),
            "process": process_index(),
            "has_source": bool(source),
            "compile_s": source and source.compile_s,
            "peak_bytes": _peak_bytes(plain.xla_executable),
            "is_library_function": bool(source and source.is_library_function),
            "donates": bool(source and source.donates),
            "has_effects": bool(effects or plain.mut),
            "can_wait_on_fast_path": platform != "cpu" or not jax.config.read(is_async),
        }

    def operations(self) -> list[str]:
        names = []

        def note(op: Any) -> Any:
            is_call = op.name == "stablehlo.custom_call"
            names.append(op.attributes["call_target_name"].value if is_call else op.name)
            return ir.WalkResult.ADVANCE

        self._source.module.operation.walk(note)
        return names

    def fingerprint(self) -> int:
        return hash(self._source.module.operation.get_asm(large_elements_limit=0))

    def final_module(self) -> FinalModule:
        return FinalModule(self._source, self.identity.xla_executable)

    def launch(self, arguments: tuple[Any, ...], build: Any = None, on_launched: Any = None) -> Any:
        runner = self.identity
        if build is not None:
            runner = copy.copy(runner)
            runner.xla_executable = _Watched(build, on_launched)
        return _run_executable(runner, *arguments)

    def can_repeat(self, arguments: tuple[Any, ...]) -> bool:
        return _are_usable(arguments)

    def remember(self, arguments: tuple[Any, ...], exactly: bool) -> Callable[[], Any]:
        program, references = weakref.ref(self.identity), [_weakly(it, exactly) for it in arguments]

        def recall() -> Any:
            identity, found = program(), tuple(reference() for reference in references)
            return (Launcher(identity), found) if identity and _are_usable(found) else None

        return recall


def _peak_bytes(executable: Any) -> int | None:
    with contextlib.suppress(RuntimeError):
        it = executable.get_compiled_memory_stats()
        lasting = it.argument_size_in_bytes + it.output_size_in_bytes - it.alias_size_in_bytes
        return int(lasting + it.temp_size_in_bytes)
    return None


def _are_usable(arguments: tuple[Any, ...]) -> bool:
    return not any(
        it is None or (isinstance(it, jax.Array) and it.is_deleted()) for it in arguments
    )


def _weakly(argument: Any, exactly: bool) -> Callable[[], Any]:
    """Keeps no large array alive. It gives None for one that is gone, or that may have changed."""
    is_mutable = isinstance(argument, np.ndarray)
    if getattr(argument, "nbytes", 0) <= _SMALL_ARGUMENT_BYTES:
        kept = argument.copy() if is_mutable else argument
        return lambda: kept
    if not (is_mutable and exactly):
        with contextlib.suppress(TypeError):
            return weakref.ref(argument)
    return lambda: None


def buffers_of(results: Any) -> list[Any]:
    """The device arrays behind the results. A key wraps one; a token or `float0` has none."""
    unwrapped = (getattr(result, "_base_array", result) for result in results)
    return [result for result in unwrapped if isinstance(result, array.ArrayImpl)]

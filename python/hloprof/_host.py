"""Does with JAX what a session asks. `session/src/host.rs` says what each method is for."""

import contextlib
import threading
import time
from typing import Any

import jax

from hloprof import _hook, _scope, _source_lines, _tracer
from hloprof._jax_private import routing, text, tracing, transformation
from hloprof._jax_private.compiling import CompileRequest
from hloprof._jax_private.launching import buffers_of
from hloprof._jax_private.sources import FinalModule
from hloprof._standalone import Standalone

_POLL_S = 0.001


class Host:
    source_lines = staticmethod(_source_lines.lines_of)
    compile = staticmethod(_hook.compile_text)
    compiled_text = staticmethod(text.final_text)
    forget_keys = staticmethod(routing.forget_keys)
    wait_for_arrays = staticmethod(_tracer.wait_for_arrays)
    start_tracer = staticmethod(tracing.start_tracer)

    def __init__(self) -> None:
        self.key = 0
        self._last_steps: dict[tuple[int, int], Any] = {}

    def set_key(self, key: int) -> None:
        self.key = key
        _scope.show_key(self)

    def open_devices(self, executable: Any) -> None:
        _hook.set_up(executable.devices)

    def keeps_donation(self) -> bool:
        return transformation.KEEPS_DONATION

    def without_donation(self, module: FinalModule) -> FinalModule:
        request = module.source.request().without_donation()
        return module.replaced_by(_hook.compile_rewritten(request, lambda _: None))

    def standalone(self, signature: Any, beside: CompileRequest | None) -> tuple[Any, Standalone]:
        standalone = Standalone(signature, beside)
        return standalone.request, standalone

    def memory(self, build: Any) -> dict[str, int] | None:
        pools = [device.memory_stats() or {} for device in build.local_devices()]
        if not (pools := [pool for pool in pools if pool.get("bytes_limit")]):
            return None
        used = build.get_compiled_memory_stats()
        held = [max(pool.get("bytes_in_use", 0), used.argument_size_in_bytes) for pool in pools]
        needed = used.temp_size_in_bytes + used.output_size_in_bytes - used.alias_size_in_bytes
        free = min(pool["bytes_limit"] - it for pool, it in zip(pools, held, strict=True))
        return {"needed": needed, "free": free}

    def launch(self, executable: Any, arguments: Any, build: Any) -> Any:
        def on_launched(step: Any) -> None:
            self._last_steps[id(build), threading.get_ident()] = step

        return executable.launch(arguments, build, on_launched)

    def wait(self, results: Any, patience_s: float | None) -> bool:
        if patience_s is None:
            if not jax.block_until_ready(results):
                jax.effects_barrier()
            return True
        # JAX has no wait with a limit.
        deadline = time.monotonic() + patience_s
        for array in buffers_of(results):
            while not array.is_ready():
                if time.monotonic() >= deadline:
                    return False
                time.sleep(_POLL_S)
            array.block_until_ready()
        return True

    def wait_for_builds(self) -> None:
        while self._last_steps:
            with contextlib.suppress(RuntimeError, KeyError):  # Another thread may wait too.
                step = self._last_steps.popitem()[1]
                jax.effects_barrier() if step is None else step.block_until_ready()

    def has_pending_steps(self) -> bool:
        return bool(self._last_steps)

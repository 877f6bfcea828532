"""What only a replay asks of JAX. `session/src/replay/mod.rs` says what each method is for."""

import functools
import math
import os
from typing import Any

import jax
import numpy as np

from hloprof import _arrays, _hook
from hloprof._host import Host
from hloprof._jax_private.compiling import CompileRequest, load_lapack, platform_of
from hloprof._jax_private.text import proto_to_text, text_to_proto


@functools.cache
def _configure(cpu_devices: int) -> None:
    jax.config.update("jax_enable_x64", True)
    jax.config.update("jax_cpu_enable_async_dispatch", False)
    if cpu_devices > 1 and "device_count" not in os.environ.get("XLA_FLAGS", ""):
        jax.config.update("jax_num_cpu_devices", cpu_devices)
    load_lapack()


class ReplayHost(Host):
    encode = staticmethod(text_to_proto)
    array_keys = staticmethod(_arrays.keys_in)
    read_array = staticmethod(_arrays.read)

    def __init__(self, cpu_devices: int) -> None:
        super().__init__()
        _configure(cpu_devices)

    def start(self) -> tuple[str, int]:
        _hook.set_up(devices := jax.local_devices()[:1])
        return platform_of(devices[0].client), jax.local_device_count()

    def reprint(self, text: str) -> str:
        return proto_to_text(text_to_proto(text))

    def optimize(self, text: str, layouts: Any, counts: tuple[int, int], uses_shardy: bool) -> str:
        devices, protos = jax.local_devices()[: math.prod(counts)], list[bytes]()
        request = CompileRequest.of_unoptimized(text, layouts, devices, counts, uses_shardy)
        try:
            (final,) = _hook.compile_rewritten(request, protos.append).hlo_modules()
            protos.append(final.as_serialized_hlo_module_proto())  # Passes follow the hook.
        except RuntimeError:
            if not protos:  # A later failure is some kernel's, and the others may still run.
                raise
        return proto_to_text(protos[-1])

    def are_finite(self, results: list[Any]) -> bool:
        floats = (it for it in results if jax.numpy.issubdtype(it.dtype, jax.numpy.inexact))
        return all(np.isfinite(np.asarray(it)).all() for it in floats)

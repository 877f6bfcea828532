"""All use of JAX's private modules."""

import dataclasses
import functools
import inspect
from collections.abc import Callable
from typing import Any

from jax._src import compiler
from jax._src.lib.mlir import ir
from jaxlib import _hlo, _jax

# XLA leaves runs of fewer than five kernels out of GPU graphs, where their times hold host delay.
_GRAPH_EVERYTHING = ("xla_gpu_graph_min_graph_size", 1)


@dataclasses.dataclass(frozen=True)
class CompileRequest:
    """One program that JAX is about to compile."""

    _arguments: dict[str, Any]
    as_usual: Callable[[], Any]

    @property
    def name(self) -> str:
        attributes = self._arguments["computation"].operation.attributes
        return str(ir.StringAttr(attributes["sym_name"]).value)

    @property
    def platform(self) -> str:
        backend = self._arguments["backend"]
        if backend.platform != "gpu":
            return str(backend.platform)
        return "cuda" if "cuda" in backend.platform_version.lower() else "rocm"

    @property
    def can_run(self) -> bool:
        """False for a compile against a topology, which has no devices."""
        return not isinstance(self._arguments["backend"], _jax.CompileOnlyPyClient)

    @property
    def local_devices(self) -> list[Any]:
        process = self._arguments["backend"].process_index()
        return [d for d in self._arguments["devices"].flat if d.process_index == process]

    def bypassing_the_cache(self) -> Any:
        """The persistent cache's key ignores our rewrite, so it may be neither read nor written."""
        given = self._arguments
        options = given["compile_options"]
        overrides = list(options.env_option_overrides)
        if self.platform == "cuda" and _GRAPH_EVERYTHING[0] not in dict(overrides):
            options.env_option_overrides = [*overrides, _GRAPH_EVERYTHING]
        try:
            return compiler.backend_compile_and_load(
                given["backend"],
                given["computation"],
                given["executable_devices"],
                options,
                given["host_callbacks"],
            )
        finally:
            options.env_option_overrides = overrides


def intercept_compiles(compile_request: Callable[[CompileRequest], Any]) -> None:
    """Has `compile_request` make every executable, on the thread that asks for it."""
    original = compiler.compile_or_get_cached
    signature = inspect.signature(original)

    @functools.wraps(original)
    def intercepted(*args: Any, **kwargs: Any) -> Any:
        arguments = signature.bind(*args, **kwargs).arguments
        return compile_request(CompileRequest(arguments, lambda: original(*args, **kwargs)))

    compiler.compile_or_get_cached = intercepted


class HloModule:
    def __init__(self, proto: bytes) -> None:
        self._module = _hlo.HloModule.from_serialized_hlo_module_proto(proto)

    @property
    def name(self) -> str:
        return str(self._module.name)

    def text(self, *, large_constants: bool) -> str:
        """Without large constants, the text parses into wrong data."""
        options = _hlo.HloPrintOptions()
        options.print_large_constants = large_constants
        return str(self._module.to_string(options))


def text_to_proto(text: str) -> bytes:
    return bytes(_hlo.hlo_module_from_text(text).as_serialized_hlo_module_proto())

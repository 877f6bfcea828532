"""All use of JAX's private modules."""

import dataclasses
import functools
import inspect
import io
from collections.abc import Callable
from typing import Any

from jax._src import compiler
from jaxlib import _hlo, _jax  # type: ignore[attr-defined]
from jaxlib.mlir import ir

from hloprof._float_environment import keeping_denormals

# XLA leaves runs of fewer than five kernels out of GPU graphs, where their times hold host delay.
_GRAPH_EVERYTHING = ("xla_gpu_graph_min_graph_size", 1)
_DONATION = ("tf.aliasing_output", "jax.buffer_donor")


def _main_arguments(module: ir.Module) -> Any:
    attributes = ir.SymbolTable(module.operation)["main"].attributes
    return attributes["arg_attrs"] if "arg_attrs" in attributes else []  # noqa: SIM401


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

    @property
    def donates(self) -> bool:
        arguments = _main_arguments(self._arguments["computation"])
        return any(key in argument for argument in arguments for key in _DONATION)

    def without_donation(self) -> "CompileRequest":
        original = self._arguments["computation"]
        with original.context:
            bytecode = io.BytesIO()
            original.operation.write_bytecode(bytecode)
            copy = ir.Module.parse(bytecode.getvalue())
            kept: list[ir.Attribute] = [
                ir.DictAttr.get({a.name: a.attr for a in argument if a.name not in _DONATION})
                for argument in _main_arguments(copy)
            ]
            ir.SymbolTable(copy.operation)["main"].attributes["arg_attrs"] = ir.ArrayAttr.get(kept)
        return CompileRequest(self._arguments | {"computation": copy}, self.as_usual)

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


def module_name(proto: bytes) -> str:
    """Reads the proto's first field. XLA logs warnings if it parses an autotuner's trial module."""
    if proto[:1] != b"\n":
        return ""
    length, start = 0, 1
    for shift, byte in enumerate(proto[1:6]):
        length, start = length | (byte & 0x7F) << (7 * shift), start + 1
        if byte < 0x80:
            break
    return proto[start : start + length].decode(errors="replace")


@keeping_denormals()
def proto_to_texts(proto: bytes) -> tuple[str, str]:
    """With large constants, and without. The second parses into wrong data."""
    module, options = _hlo.HloModule.from_serialized_hlo_module_proto(proto), _hlo.HloPrintOptions()
    options.print_large_constants = True
    return module.to_string(options), module.to_string()


@keeping_denormals()
def text_to_proto(text: str) -> bytes:
    return bytes(_hlo.hlo_module_from_text(text).as_serialized_hlo_module_proto())

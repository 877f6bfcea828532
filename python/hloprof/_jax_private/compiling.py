"""What JAX hands XLA to compile, and stubs that stand in for it."""

import copy
import importlib
import io
from collections.abc import Callable, Sequence
from typing import Any, Self

import numpy as np
from jax._src import compiler, distributed
from jax._src.interpreters import mlir
from jaxlib import _jax
from jaxlib.mlir import ir

from hloprof._jax_private.signature import DONATION, LAYOUT
from hloprof._jax_private.text import text_to_proto
from hloprof._native import STAMP_TARGET

# XLA leaves runs of fewer than five kernels out of GPU graphs, where their times hold host delay.
_GRAPH_EVERYTHING = ("xla_gpu_graph_min_graph_size", 1)
# The other processes may compile at another time, or not at all.
_TUNE_ALONE = ("xla_gpu_shard_autotuning", False)
# They follow the hook, and a final module has been through them.
_LATE_PASSES = ("gpu-convert-async-collectives-to-sync", "rematerialization")
_STUB = """module @hloprof_replay
  attributes {{mhlo.num_replicas = {0} : i32, mhlo.num_partitions = {1} : i32}} {{
  func.func public @main({parameters}) -> ({types}) {{
    {assigned} stablehlo.custom_call @{target}() : () -> ({types})
    return {results} {returned}
}} }}"""

ArrayType = tuple[Sequence[int], Any]
"""Sizes, and a NumPy dtype."""


def _main_arguments(module: ir.Module) -> Any:
    attributes = ir.SymbolTable(module.operation)["main"].attributes
    return attributes["arg_attrs"] if "arg_attrs" in attributes else []  # noqa: SIM401


def name_of(module: ir.Module) -> str:
    return str(ir.StringAttr(module.operation.attributes["sym_name"]).value)


def donates(module: ir.Module) -> bool:
    return any(key in argument for argument in _main_arguments(module) for key in DONATION)


def platform_of(backend: Any) -> str:
    if backend.platform != "gpu":
        return str(backend.platform)
    return "rocm" if "rocm" in backend.platform_version.lower() else "cuda"


def clone_of(module: ir.Module) -> ir.Module:
    bytecode = io.BytesIO()
    module.operation.write_bytecode(bytecode)
    return ir.Module.parse(bytecode.getvalue(), module.context)


def process_index() -> int | None:
    """None unless `jax.distributed` has joined several processes."""
    state = distributed.global_state
    return state.process_id if (state.num_processes or 1) > 1 else None


class CompileRequest:
    """A compile of hloprof's own, from the arguments of JAX's `compile_or_get_cached`."""

    def __init__(self, arguments: dict[str, Any]) -> None:
        self._backend, self._module = arguments["backend"], arguments["computation"]
        self._devices, self._callbacks = (
            arguments["executable_devices"],
            arguments["host_callbacks"],
        )
        self._options = options = copy.copy(arguments["compile_options"])
        self.name, self.platform = name_of(self._module), platform_of(self._backend)
        self.devices = [
            d for d in self._devices if d.process_index == self._backend.process_index()
        ]
        self.constants: Callable[[], bytes] = bytes
        """Gives the proto that has those which its text only marks."""
        self.plain: Any = None
        """The executable that its build takes the place of."""
        if self.platform != "cpu":
            ours = [_GRAPH_EVERYTHING] * (self.platform == "cuda")  # ROCm's stamps stay outside.
            ours += [_TUNE_ALONE] * (len(self.devices) < len(self._devices))
            options.env_option_overrides = [*dict(ours + options.env_option_overrides).items()]

    def without_donation(self) -> Self:
        with self._module.context:
            kept: list[ir.Attribute] = [
                ir.DictAttr.get({a.name: a.attr for a in argument if a.name not in DONATION})
                for argument in _main_arguments(self._module)
            ]
            main = ir.SymbolTable(self._module.operation)["main"]
            main.attributes["arg_attrs"] = ir.ArrayAttr.get(kept)
        return self

    def _without_passes(self, *passes: str) -> Self:
        flags = self._options.executable_build_options.debug_options
        given = dict(self._options.env_option_overrides)
        if not (flags.xla_enable_hlo_passes_only or "xla_enable_hlo_passes_only" in given):
            disabled = given.pop("xla_disable_hlo_passes", flags.xla_disable_hlo_passes)
            flags.xla_disable_hlo_passes = ",".join(filter(None, [disabled, *passes]))
            self._options.env_option_overrides = list(given.items())
        return self

    def for_a_final_module(self) -> Self:
        """XLA would otherwise go on rematerializing, as stamps and probes take memory too."""
        return self._without_passes(*_LATE_PASSES)

    def with_given_shardings(self) -> Self:
        """For a module whose `mhlo.sharding` attributes say it all."""
        build = self._options.executable_build_options
        build.use_shardy_partitioner = False
        build.allow_spmd_sharding_propagation_to_parameters = [False]
        build.allow_spmd_sharding_propagation_to_output = [False]
        return self._without_passes("sharding-propagation")  # It logs that it is deprecated.

    @classmethod
    def _of(cls, module: ir.Module, devices: list[Any], counts: tuple[int, int]) -> Self:
        backend, grid = devices[0].client, np.array(devices, object).reshape(counts)
        arguments = {
            "backend": backend,
            "computation": module,
            "executable_devices": _jax.DeviceList(tuple(devices)),
            "compile_options": compiler.get_compile_options(*counts, grid, backend=backend),
            "host_callbacks": [],
        }
        return cls(arguments)

    @classmethod
    def of_stub(
        cls,
        inputs: Sequence[tuple[ArrayType, int | None]],
        outputs: Sequence[ArrayType],
        devices: list[Any],
        counts: tuple[int, int],
        beside: "CompileRequest | None",
    ) -> Self:
        """A signature alone, for the hook to fill. An input may be donated to an output.

        `counts` are replicas and partitions. It takes the flags and constants of `beside`.
        """

        def tensor(array: ArrayType) -> str:
            return str(ir.RankedTensorType.get(list(array[0]), mlir.dtype_to_ir_type(array[1])))

        def parameter(number: int, array: ArrayType, output: int | None) -> str:
            alias = "" if output is None else f" {{{DONATION[0]} = {output} : i32}}"
            return f"%in{number}: {tensor(array)}{alias}"

        with mlir.make_ir_context(), ir.Location.unknown():
            types = ", ".join(map(tensor, outputs))
            results = ", ".join(f"%out{number}" for number in range(len(outputs)))
            text = _STUB.format(
                *counts,
                target=STAMP_TARGET,
                parameters=", ".join(parameter(n, *given) for n, given in enumerate(inputs)),
                types=types,
                results=results,
                assigned=results and f"{results} =",
                returned=types and f": {types}",
            )
            request = cls._of(ir.Module.parse(text), devices, counts)
        if beside is not None:
            request._options.env_option_overrides = beside._options.env_option_overrides
            request.constants = beside.constants
        return request

    @classmethod
    def of_unoptimized(
        cls, text: str, layouts: Any, devices: list[Any], counts: tuple[int, int], shardy: bool
    ) -> Self:
        """XLA's optimizer takes StableHLO alone. `layouts` are the inputs', major to minor."""
        with mlir.make_ir_context(), ir.Location.unknown():
            module = ir.Module.parse(_jax.mlir.hlo_to_stablehlo(text_to_proto(text)))
            main: Any = ir.SymbolTable(module.operation)["main"]
            known = list(_main_arguments(module)) or [[] for _ in main.type.inputs]
            if len(known) == len(layouts) and any(sorted(axes) != list(axes) for axes in layouts):
                modes = ("{" + ",".join(map(str, reversed(axes))) + "}" for axes in layouts)
                arguments: list[ir.Attribute] = [
                    ir.DictAttr.get(
                        {a.name: a.attr for a in argument} | {LAYOUT: ir.StringAttr.get(mode)}
                    )
                    for argument, mode in zip(known, modes, strict=True)
                ]
                main.attributes["arg_attrs"] = ir.ArrayAttr.get(arguments)
            request = cls._of(module, devices, counts)
        request._options.executable_build_options.use_shardy_partitioner = shardy
        return request

    def bypassing_the_cache(self) -> Any:
        """The persistent cache's key ignores our rewrite, so it may be neither read nor written."""
        return compiler.backend_compile_and_load(
            self._backend, self._module, self._devices, self._options, self._callbacks
        )


def load_lapack() -> None:
    """JAX does this as it lowers a call of LAPACK. Without it, such a call in a dump crashes."""
    importlib.import_module("jaxlib.cpu._lapack").initialize()

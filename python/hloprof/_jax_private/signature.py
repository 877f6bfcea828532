"""What a program takes and gives, apart from what it does."""

from collections.abc import Callable
from typing import Any

from jaxlib import xla_client
from jaxlib.mlir import ir
from jaxlib.mlir.dialects import func, stablehlo

from hloprof._native import STAMP_TARGET, HloprofError

DONATION = ("tf.aliasing_output", "jax.buffer_donor")
LAYOUT = "mhlo.layout_mode"
_KEPT = (*DONATION, LAYOUT, "mhlo.memory_kind")
COUNTS = ("mhlo.num_partitions", "mhlo.num_replicas")


def _texts(shardings: Any) -> list[str]:
    return [repr(xla_client.HloSharding.from_proto(sharding)) for sharding in shardings or ()]


def _placement(executable: Any) -> dict[str, Any]:
    return {
        "argument shardings": _texts(executable.get_parameter_shardings()),
        "result shardings": _texts(executable.get_output_shardings()),
        "memory kinds": executable.get_output_memory_kinds(),
    }


def require_same_placement(plain: Any, build: Any) -> None:
    """JAX handles the arguments and results of every build as it does the plain one's."""
    expected, found = _placement(plain), _placement(build)
    if differing := [key for key in expected if found[key] != expected[key]]:
        raise HloprofError(f"XLA changed its {differing[0]}")


def _pinned(
    given: Any, count: int, shardings: list[str], layouts: Callable[[], Any]
) -> ir.ArrayAttr:
    """What XLA was free to choose for the plain build is now given."""
    pinned: list[ir.Attribute] = []
    for number in range(count):
        kept = {it.name: it.attr for it in (given[number] if given else ()) if it.name in _KEPT}
        if shardings:
            kept["mhlo.sharding"] = ir.StringAttr.get(shardings[number])
        if LAYOUT in kept and ir.StringAttr(kept[LAYOUT]).value == "auto":
            kept[LAYOUT] = ir.StringAttr.get(str(layouts()[number]))
        pinned.append(ir.DictAttr.get(kept))
    return ir.ArrayAttr.get(pinned)


def stub_of(module: ir.Module, plain: Any) -> ir.Module:
    """A module with no work, and the signature of `plain`, which was compiled from `module`."""
    main: Any = ir.SymbolTable(module.operation)["main"]
    places, known = _placement(plain), main.attributes
    with module.context, ir.Location.unknown():
        stub = ir.Module.create()
        for name in ("sym_name", *COUNTS):
            stub.operation.attributes[name] = module.operation.attributes[name]
        with ir.InsertionPoint(stub.body):
            function: Any = func.FuncOp("main", main.type)
        for name, side, types, layouts in [
            ("arg_attrs", "argument", main.type.inputs, plain.get_parameter_layouts),
            ("res_attrs", "result", main.type.results, plain.get_output_layouts),
        ]:
            given = known[name] if name in known else None  # noqa: SIM401
            function.attributes[name] = _pinned(
                given, len(types), places[f"{side} shardings"], layouts
            )
        with ir.InsertionPoint(function.add_entry_block()):
            func.ReturnOp(stablehlo.CustomCallOp(main.type.results, [], STAMP_TARGET).results)
    return stub

"""Autotuning may differ between compiles, so every build of a program gets its first module."""

from collections.abc import Container

from jax.extend.xla import PipelineStage, register_hlo_module_transformation
from jaxlib import _hlo

from hloprof._jax_private import module_name


def _code(proto: bytes) -> str:
    options = _hlo.HloPrintOptions()
    options.print_metadata = False
    text = _hlo.HloModule.from_serialized_hlo_module_proto(proto).to_string(options)
    return text[text.index("\n%") :]


def pin_modules(functions: Container[str]) -> None:
    first: dict[str, bytes] = {}

    def pin(proto: bytes) -> bytes | None:
        name = module_name(proto)
        if name.removeprefix("jit_") not in functions:
            return None
        # Only where it must: XLA mixes up the source lines of a module that a hook replaces.
        return first[name] if _code(first.setdefault(name, proto)) != _code(proto) else None

    register_hlo_module_transformation(pin, name="pin", stage=PipelineStage.POST_SCHEDULER)

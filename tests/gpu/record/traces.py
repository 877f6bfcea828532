"""Traces of one module by jax.profiler, with CUDA graphs on and off."""

import shutil
import tempfile
from pathlib import Path

import jax
from jax.extend.xla import PipelineStage, register_hlo_module_transformation
from jaxlib import _hlo

from gpu import cupti
from gpu.programs import WORKLOADS, jitted_as

STEPS = 4
OPTIONS = {"graphs": {}, "nographs": {"xla_gpu_enable_command_buffer": ""}}


def _pin_module(name):
    """Autotuning may differ between compiles, so each gets the first one's module."""
    options, first = _hlo.HloPrintOptions(), []
    options.print_metadata = False

    def pin(proto):
        module = _hlo.HloModule.from_serialized_hlo_module_proto(proto)
        if module.name != name:
            return None
        code = module.to_string(options).partition("\n%")[2]
        first.extend([] if first else [code, proto])
        # Only where it must: XLA mixes up the source lines of a module that a hook replaces.
        return None if code == first[0] else first[1]

    register_hlo_module_transformation(pin, name="pin", stage=PipelineStage.POST_SCHEDULER)


def record(name, folder):
    function, arguments = WORKLOADS[name]()
    _pin_module(f"jit_{name}")
    lowered = jitted_as(name, function).lower(*arguments)
    for kind, options in OPTIONS.items():
        compiled = lowered.compile(options)
        (folder / f"{name}.{kind}.hlo").write_text(compiled.as_text())
        for _ in range(cupti.WARM_UP):
            jax.block_until_ready(compiled(*arguments))
        with tempfile.TemporaryDirectory() as logs:
            with cupti.tracing(logs):
                for _ in range(STEPS):
                    jax.block_until_ready(compiled(*arguments))
            shutil.move(next(Path(logs).rglob("*.xplane.pb")), folder / f"{name}.{kind}.xplane.pb")

"""Profiles the fusion that holds `add.3.3` in the Flax dump, alone and on random data."""

import re
from pathlib import Path

import jax
import numpy as np
from jax.extend.xla import PipelineStage, register_hlo_module_transformation

import hloprof
from hloprof._jax_private import module_name, text_to_proto

DUMP = Path(__file__).resolve().parent.parent / "samples/dumps/flax_gpt2.jax-0.6.2.hlo"


def main() -> None:
    (body,) = [part for part in DUMP.read_text().split("\n\n") if "%add.3.3 = " in part]
    callee, result = body.split()[0], re.findall(r"ROOT \S+ = (\S+)", body)[0]
    name = re.findall(rf"(%\S+) = \S+ fusion\(.*calls={re.escape(callee)},", DUMP.read_text())[0]
    numbered = sorted((int(n), s) for s, n in re.findall(r"= (\S+) parameter\((\d+)\)", body))
    parameters = "".join(f"%in{n} = {shape} parameter({n})\n" for n, shape in numbered)
    operands = ", ".join(f"%in{n}" for n, _ in numbered)
    proto = text_to_proto(
        f"HloModule jit_flax, is_scheduled=true\n{body}\nENTRY %main {{\n{parameters}"
        f"ROOT {name} = {result} fusion({operands}), kind=kLoop, calls={callee}\n}}"
    )
    register_hlo_module_transformation(
        lambda made: proto if module_name(made) == "jit_flax" else None,
        name="example",
        stage=PipelineStage.POST_SCHEDULER,
    )

    def sizes(shape: str) -> list[int]:
        return [int(size) for size in re.findall(r"\d+", re.split(r"[][]", shape)[1])]

    def flax(*_: jax.Array) -> jax.Array:
        return jax.numpy.zeros(sizes(result))

    rng = np.random.default_rng(0)
    arguments = [jax.device_put(rng.random(sizes(shape), np.float32)) for _, shape in numbered]
    for mode in ("probe", "split"):
        _, profile = hloprof.measure(jax.jit(flax, keep_unused=True), mode)(*arguments)
        print(profile, profile["add.3.3"], sep="")


if __name__ == "__main__":
    main()

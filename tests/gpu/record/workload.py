"""One workload in each mode, with how far its results are from a plain run's."""

import jax
import numpy as np

import hloprof
from common import xla_bytes
from gpu import cupti, turns
from gpu.distance import distance, nudged
from gpu.programs import WORKLOADS, jitted_as

# Of an output's largest value. The GPU's float32 matmuls keep 10 bits, and bfloat16 keeps 8.
ROUNDING = {"float32": 2.0**-9, "bfloat16": 2.0**-6}
CHAOTIC = 0.5


def _most_expensive_fusions(profile, count):
    rows = profile.rows()
    with_matmul = {row["fusion"] for row in rows if row["opcode"] == "dot"}
    fusions = [row["name"] for row in rows if row["opcode"] == "fusion"]
    # A matmul fusion stays whole, so the first that can be split are added.
    return fusions[:count] + [name for name in fusions if name not in with_matmul][:count]


def record(name, folder):
    with turns.shared():
        function, arguments = WORKLOADS[name]()
        jitted = jitted_as(name, function)
        compiled = jitted.lower(*arguments).compile()
        (folder / f"{name}.plain.hlo").write_text(compiled.as_text())
        expected = unfused = jitted(*arguments)
        # Atomics make some programs differ from themselves.
        repeats = [distance(jitted(*arguments), expected) for _ in range(3)]
        moved = distance(jitted(*jax.tree.map(nudged, arguments)), expected)
        step = max(ROUNDING.get(str(leaf.dtype), 0) for leaf in jax.tree.leaves(arguments))
        found = {
            "plain": np.max(repeats, 0).tolist(),
            "moved": moved,
            "xla_bytes": xla_bytes(compiled),
        }
        found["split_limit"] = np.maximum(moved, step).tolist()
        # Any result would be within rounding, so it must match a run that rounds after each op too.
        if moved[1] > CHAOTIC:
            with jax.disable_jit():
                unfused, found["split_limit"] = jitted(*arguments), [step, step]

    def profile(mode, stem, reference, **options):
        with turns.alone_between_compiles():
            result, made = hloprof.measure(jitted, mode, **options)(*arguments)
            found[mode] = distance(result, reference)
        made.save(folder / f"{stem}.hloprof")
        return made

    profile("probe", name, expected, kernel_details=True)
    stamped = profile("stamp", f"{name}.stamp", expected)
    profile("trace", f"{name}.trace", expected)
    result, job = cupti.as_a_job(jitted, arguments)
    with turns.shared():
        found["job"] = distance(result, expected)
    del result
    job.save(folder / f"{name}.job.hloprof")
    found |= cupti.compare(jitted, arguments, job)
    ops = _most_expensive_fusions(stamped, 10) if name == "gpt2_train" else None
    profile("split", f"{name}.split", unfused, ops=ops, kernel_details=name == "gpt2_forward")
    return found

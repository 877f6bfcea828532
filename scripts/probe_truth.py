"""Sets an op's cost in `probe` mode against what editing it out of the JAX source saves."""

import re
import time
from pathlib import Path
from typing import Any

import jax
import numpy as np

import hloprof
from cupti_reference import kernel_times_us
from known_answers import PROGRAMS, SCOPE
from probe_consistency import agreement, check_sums
from verdicts import check

Row = dict[str, Any]

SAVING_ERROR = 0.1
# Of the kernel's time. An edit that saves less shows an op that is not dear.
DEAR = 0.1
# Otherwise XLA gives the edited version to Triton, and the saving is that of another kernel.
OPTIONS = {"all_pairs": {"xla_gpu_experimental_enable_fusion_autotuner": False}}


def ops_of(profile: hloprof.Profile, fusion: str) -> list[Row]:
    return [row for row in profile.rows() if row["fusion"] == fusion]


def scaled_split(function: Any, arguments: Any, name: str) -> float:
    """The op's time alone, as a fraction of all the times alone in its fusion."""
    _, split = hloprof.measure(function, "split", name, iterations=5)(*arguments)
    alone = {row["name"]: row["alone_us"] for row in split.rows() if row["alone_us"] is not None}
    return alone[name] / sum(alone.values()) if name in alone else np.nan


def queued_step_us(jitted: Any, arguments: Any, steps: int = 200) -> float:
    """With neither profiler. It holds the gap between launches, and the host's pace limits it."""
    jax.block_until_ready(jitted(*arguments))
    began = time.perf_counter()
    for _ in range(steps):
        result = jitted(*arguments)
    jax.block_until_ready(result)
    return (time.perf_counter() - began) / steps * 1e6


def step_us(profile: hloprof.Profile) -> float:
    return sum(row["time_us"] or 0 for row in profile.rows())


def emitters(profile: hloprof.Profile) -> list[str]:
    return re.findall(r" fusion\(.*kind=(\w+)", profile.hlo())


def versions(name: str) -> tuple[Any, Any, Any]:
    """The program as written, the edited one, and their arguments."""
    program, arguments = PROGRAMS[name]()

    def jitted(edited: bool) -> Any:
        def function(*arguments: Any) -> Any:
            return program(*arguments, edited)

        function.__name__ = f"{name}_edited" if edited else name
        return jax.jit(function, compiler_options=OPTIONS.get(name))

    return jitted(False), jitted(True), arguments


def check_known_answer(name: str, folder: Path) -> list[tuple[bool, bool]]:
    """The true saving comes from `stamp` mode, as CUPTI slows a kernel of many short blocks."""
    function, edited, arguments = versions(name)
    before, after = (hloprof.measure(f, "stamp")(*arguments)[1] for f in (function, edited))
    saving = step_us(before) - step_us(after)
    if emitters(before) != emitters(after):
        print(f"       XLA compiles it as {emitters(before)}, and edited as {emitters(after)}")
    traced = [sum(kernel_times_us(f, arguments).values()) for f in (function, edited)]
    queued = [queued_step_us(f, arguments) for f in (function, edited)]
    print(
        f"       as written and edited, in µs: stamps {step_us(before):.1f} {step_us(after):.1f}, "
        f"jax.profiler {traced[0]:.1f} {traced[1]:.1f}, host clock {queued[0]:.1f} {queued[1]:.1f}"
    )
    profile, again = (hloprof.measure(function)(*arguments)[1] for _ in range(2))
    profile.save(folder / f"{name}.hloprof")

    measured = [row for row in profile.rows() if row["self_us"] is not None]
    dearest = max(measured, key=lambda row: row["self_us"])
    suspects = [row for row in measured if f"/{SCOPE}/" in (row["scope"] or "")]
    suspect = max(suspects or [dearest], key=lambda row: (row["self_us"], row["marginal_us"]))
    time_us, ops = profile[suspect["fusion"]]["time_us"], ops_of(profile, suspect["fusion"])
    ours = sum(row["self_us"] for row in suspects if row["fusion"] == suspect["fusion"])
    split = scaled_split(function, arguments, suspect["name"]) * time_us
    print(
        f"       {suspect['opcode']} in a kernel of {time_us:.1f} µs: true saving {saving:.1f}, "
        f"ours {ours:.1f} ± {suspect['error_us']:.1f}, equal shares {time_us / len(ops):.1f}, "
        f"scaled split {split:.1f}"
    )
    if saving > DEAR * time_us:
        check(dearest in suspects, f"the dearest op is {dearest['name']}")
    else:
        check(
            dearest["self_us"] < DEAR * time_us,
            f"none is dear: {dearest['self_us']:.1f} µs at most",
        )
    apart = abs(ours - saving) / time_us
    check(apart <= SAVING_ERROR, f"the saving is off by {apart:.1%} of the kernel's time")
    if name == "planted_tan":
        check_planted(suspect, ops, saving)
    check_sums(profile)
    return agreement(profile, again)


def check_planted(tan: Row, ops: list[Row], saving: float) -> None:
    share = tan["self_us"] / sum(row["self_us"] or 0 for row in ops)
    check(
        abs(tan["self_us"] / saving - 1) <= 0.1,
        f"tan has {tan['self_us'] / saving:.1%} of its true cost",
    )
    check(share >= 0.9, f"tan has {share:.1%} of all self time")
    (multiply,) = [row for row in ops if row["dominator"] == tan["name"]]
    check(
        multiply["self_us"] < max(multiply["error_us"], 0.01 * saving),
        f"the multiply before it has {multiply['self_us']:.2f} ± {multiply['error_us']:.2f} µs",
    )

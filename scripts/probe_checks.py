"""Checks `probe` mode on a GPU: known answers, the six workloads, and what a profile costs.

The exit status is 1 if a check fails.
"""

import argparse
import json
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import jax
import numpy as np

import hloprof
from cupti_reference import kernel_times_us
from pinning import pin_modules
from result_distance import Distance, check_distance, noise_of
from verdicts import check, finish

sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "samples"))
from known_answers import PROGRAMS, SCOPE
from workloads import WORKLOADS

Row = dict[str, Any]

CHECKS = ["cost", *PROGRAMS, *WORKLOADS]
SAVING_ERROR = 0.1
# Of the kernel's time. An edit that saves less shows an op that is not dear.
DEAR = 0.1
CLOSE_FRACTION, CLOSE_US = 0.05, 0.2
AGREEING = 0.9
COVERED = 0.9
COMPILE_TIMES = 3
MEMORY_GROWTH = 0.25
NO_FUSION_AUTOTUNER = {"xla_gpu_experimental_enable_fusion_autotuner": False}


def ops_of(profile: hloprof.Profile, fusion: str) -> list[Row]:
    return [row for row in profile.rows() if row["fusion"] == fusion]


def is_close(found: float, expected: float) -> bool:
    return abs(found - expected) <= max(CLOSE_FRACTION * expected, CLOSE_US)


def check_sums(profile: hloprof.Profile) -> None:
    rows = profile.rows()
    probed = [row for row in rows if row["base_us"] is not None]
    total = {row["name"]: row["base_us"] for row in probed}
    for row in rows:
        if row["self_us"] is not None:
            total[row["fusion"]] += row["self_us"]
    adding_up = sum(is_close(total[row["name"]], row["time_us"]) for row in probed)
    check(
        0 < adding_up == len(probed), f"base plus self is the time in {adding_up} of {len(probed)}"
    )
    # The base is the rest, so this is what tests the copies against the kernel.
    close = [row for row in probed if is_close(row["copy_us"], row["time_us"])]
    weight = sum(row["share"] for row in close) / sum(row["share"] for row in probed)
    print(
        f"       the exact copy is as close in {len(close)}, which take {weight:.0%} of their time"
    )
    explained = all(row["note"] for row in rows if row["fusion"] and row["self_us"] is None)
    check(explained and not profile.warnings, f"ops with no figure have a note; {profile.warnings}")


def agreement(first: hloprof.Profile, second: hloprof.Profile) -> list[tuple[bool, bool]]:
    """For each op: whether the runs agree, and whether either saw it above its error."""
    again = {row["name"]: row for row in second.rows() if row["self_us"] is not None}
    pairs = [(row, again.get(row["name"])) for row in first.rows() if row["self_us"] is not None]
    return [
        (
            abs(a["self_us"] - b["self_us"]) <= np.hypot(a["error_us"], b["error_us"]),
            a["self_us"] > a["error_us"] or b["self_us"] > b["error_us"],
        )
        for a, b in pairs
        if b is not None
    ]


def check_agreement(pairs: list[tuple[bool, bool]]) -> None:
    agree = sum(same for same, _ in pairs)
    visible = [same for same, is_visible in pairs if is_visible]
    check(
        bool(pairs) and agree >= AGREEING * len(pairs),
        f"two runs agree on {agree} of {len(pairs)} ops "
        f"({sum(visible)} of the {len(visible)} above their error)",
    )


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


def versions(name: str, options: dict[str, Any]) -> tuple[Any, Any, Any]:
    """The program as written, the edited one, and their arguments."""
    program, arguments = PROGRAMS[name]()

    def jitted(edited: bool) -> Any:
        def function(*arguments: Any) -> Any:
            return program(*arguments, edited)

        function.__name__ = f"{name}_edited" if edited else name
        return jax.jit(function, compiler_options=options)

    return jitted(False), jitted(True), arguments


def check_known_answer(name: str, folder: Path) -> list[tuple[bool, bool]]:
    """The true saving comes from `stamp` mode, as CUPTI slows a kernel of many short blocks."""
    for options in ({}, NO_FUSION_AUTOTUNER):
        function, edited, arguments = versions(name, options)
        before, after = (hloprof.measure(f, "stamp")(*arguments)[1] for f in (function, edited))
        saving = step_us(before) - step_us(after)
        if emitters(before) == emitters(after) or options:
            break
        print(
            f"       the edit saves {saving:.1f} µs, but XLA then picks {emitters(after)} for "
            f"{emitters(before)}. Again, with its fusion autotuner off:"
        )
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


def check_coverage(profile: hloprof.Profile) -> None:
    rows = profile.rows()
    with_matmul = {row["fusion"] for row in rows if row["opcode"] == "dot"}
    with_figures = {row["fusion"] for row in rows if row["self_us"] is not None}
    fusions = [r for r in rows if r["opcode"] == "fusion" and r["name"] not in with_matmul]
    shares = {row["name"]: row["share"] or 0 for row in fusions}
    covered = sum(shares[name] for name in with_figures & set(shares)) / sum(shares.values())
    check(covered >= COVERED, f"ops have figures in {covered:.1%} of the non-matmul fusions' time")


def check_undisturbed(probed: hloprof.Profile, stamped: hloprof.Profile) -> None:
    times = {row["name"]: row["time_us"] for row in stamped.rows() if row["time_us"]}
    pairs = [(row["time_us"], times[row["name"]]) for row in probed.rows() if row["name"] in times]
    ours, theirs = np.array(pairs).T
    apart_us, apart = np.median(abs(ours - theirs)), np.median(abs(ours / theirs - 1))
    check(
        apart_us <= CLOSE_US or apart <= 0.02,
        f"kernel times differ from stamp mode's by a median of {apart_us:.2f} µs, {apart:.1%}",
    )


def check_workload(name: str, folder: Path) -> None:
    function, arguments = WORKLOADS[name]()
    function.__name__ = name
    jitted = jax.jit(function)
    plain = jitted.lower(*arguments).compile()
    expected = plain(*arguments)
    result, profile = hloprof.measure(jitted)(
        *arguments
    )  # The result is that of a step with probes.
    profile.save(folder / f"{name}.hloprof")
    check_distance("probe", Distance.of(result, expected), noise_of(plain, arguments, expected))
    del result, expected
    check_undisturbed(profile, hloprof.measure(jitted, "stamp")(*arguments)[1])
    check_sums(profile)
    if name == "gpt2_train":
        check_coverage(profile)
    again = hloprof.measure(jitted)(*arguments)[1]
    again.save(folder / f"{name}.again.hloprof")
    check_agreement(agreement(profile, again))


def run_alone(how: str, folder: Path) -> None:
    """Prints what a plain compile or a default profile of `gpt2_train` takes in a new process."""
    function, arguments = WORKLOADS["gpt2_train"]()
    jax.block_until_ready(arguments)
    began = time.monotonic()
    if how == "plain":
        compiled = jax.jit(function).lower(*arguments).compile()
        seconds = time.monotonic() - began
        jax.block_until_ready(compiled(*arguments))
    else:
        profile = hloprof.measure(function)(*arguments)[1]
        seconds = time.monotonic() - began
        profile.save(folder / "cost.hloprof")
    peak = jax.devices()[0].memory_stats()["peak_bytes_in_use"]
    print(json.dumps({"seconds": seconds, "peak": peak}))


def check_cost(folder: Path) -> None:
    def alone(how: str) -> Any:
        command = [sys.executable, __file__, "--keep", str(folder), "--alone", how]
        return json.loads(subprocess.check_output(command).splitlines()[-1])

    plain, probed = alone("plain"), alone("probe")
    times, growth = probed["seconds"] / plain["seconds"], probed["peak"] / plain["peak"] - 1
    check(
        times <= COMPILE_TIMES,
        f"a profile takes {times:.2f} plain compiles of {plain['seconds']:.0f} s",
    )
    check(
        growth <= MEMORY_GROWTH, f"peak memory, {plain['peak'] / 1e9:.1f} GB, grows by {growth:.1%}"
    )
    check_coverage(hloprof.load(folder / "cost.hloprof"))


def run_checks(chosen: list[str], folder: Path) -> None:
    # First, as this process takes most of the GPU's memory once JAX starts.
    if "cost" in chosen:
        print("gpt2_train, each in a new process", flush=True)
        check_cost(folder)
    print(f"{jax.devices()[0].device_kind}, JAX {jax.__version__}")
    pin_modules(WORKLOADS)
    pairs = []
    for name in filter(chosen.__contains__, [*PROGRAMS, *WORKLOADS]):
        print(name, flush=True)
        try:
            if name in PROGRAMS:
                pairs += check_known_answer(name, folder)
            else:
                check_workload(name, folder)
        except Exception as error:
            check(False, f"{name} raised {error!r}")
    if pairs:
        print("All known answers")
        check_agreement(pairs)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checks", nargs="*", help=f"`known`, or some of: {', '.join(CHECKS)}")
    parser.add_argument("--keep", type=Path, help="a folder in which to keep the profiles")
    parser.add_argument("--alone", choices=["plain", "probe"], help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.alone:
        return run_alone(options.alone, options.keep)
    if unknown := set(options.checks) - {"known", *CHECKS}:
        parser.error(f"unknown checks: {', '.join(unknown)}")
    chosen = [*options.checks, *(PROGRAMS if "known" in options.checks else ())] or CHECKS
    with tempfile.TemporaryDirectory() as temporary:
        folder = options.keep or Path(temporary)
        folder.mkdir(parents=True, exist_ok=True)
        run_checks(chosen, folder)
    finish()


if __name__ == "__main__":
    main()

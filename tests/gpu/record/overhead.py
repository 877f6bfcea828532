"""What profiling costs a program in compile time and step time. It needs the machine to itself."""

import contextlib
import functools
import statistics
import time

import jax

import hloprof
from gpu import cupti
from gpu.internals import job
from gpu.programs import PROGRAMS, jitted_as
from gpu.step_overhead import EVERY, overheads

COMPILING_S = 2
"""A quick compile is repeated for about this long."""


def _timed(function, *arguments):
    began = time.perf_counter()
    result = jax.block_until_ready(function(*arguments))
    return time.perf_counter() - began, result


def _first_call_s(jitted, arguments, context):
    jitted.lower(*arguments)  # JAX keeps this, and tracing is no part of the compile.
    with context():
        return _timed(jitted, *arguments)[0]


def _peak_bytes():
    return (jax.devices()[0].memory_stats() or {}).get("peak_bytes_in_use")


def record(name, folder):
    hloprof.measure(lambda x: x + 1, "stamp")(1.0)  # A process opens its device only once.
    function, arguments = PROGRAMS[name]()
    jitted, is_training = jitted_as(name, function), name == "gpt2_train"
    found = {"tracing_s": _timed(jitted.lower, *jax.block_until_ready(arguments))[0]}
    found["first_s"] = _first_call_s(jitted, arguments, contextlib.nullcontext)
    found["plain_peak"] = _peak_bytes()
    measure = hloprof.measure(jitted)
    found["measure_s"], profile = _timed(lambda: measure(*arguments)[1])
    found |= {"measure_peak": _peak_bytes(), "added_us": profile.steps()[0]["added_us"]}
    profile.save(folder / f"{name}.default.hloprof")

    contexts, rounds = (contextlib.nullcontext, functools.partial(hloprof.trace, "stamp")), []
    while sum(map(sum, rounds)) < COMPILING_S:
        rounds.append([_first_call_s(jitted_as(name, function), arguments, it) for it in contexts])
    found["again_s"], found["stamped_s"] = map(statistics.median, zip(*rounds, strict=True))

    step = functools.partial(jitted, *arguments)
    with contextlib.ExitStack() as jobs:
        ways = {"every_op": jobs.enter_context(job([]))}
        if is_training:
            kernels = [row["name"] for row in profile.rows() if not row["fusion"]]
            ways["sparse"] = jobs.enter_context(job([], EVERY))
            ways["ten_ops"] = jobs.enter_context(job(kernels[:10]))
        found |= overheads(step, ways)
        if name.startswith("gpt2"):
            found |= overheads(step, {"waiting": ways["every_op"]}, waits=True)
    return found | overheads(step, {"traced": cupti.tracing})

"""What profiling costs a program in compile time and memory. It needs the machine to itself."""

import contextlib
import functools
import statistics
import time

import jax

import hloprof
from gpu.programs import PROGRAMS, jitted_as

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
    jitted = jitted_as(name, function)
    found = {"tracing_s": _timed(jitted.lower, *jax.block_until_ready(arguments))[0]}
    found["first_s"] = _first_call_s(jitted, arguments, contextlib.nullcontext)
    found["plain_peak"] = _peak_bytes()
    measure = hloprof.measure(jitted)
    found["measure_s"], profile = _timed(lambda: measure(*arguments)[1])
    found["measure_peak"] = _peak_bytes()
    profile.save(folder / f"{name}.default.hloprof")

    contexts, rounds = (contextlib.nullcontext, functools.partial(hloprof.trace, "stamp")), []
    while sum(map(sum, rounds)) < COMPILING_S:
        rounds.append([_first_call_s(jitted_as(name, function), arguments, it) for it in contexts])
    found["again_s"], found["stamped_s"] = map(statistics.median, zip(*rounds, strict=True))
    return found

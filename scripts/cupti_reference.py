"""Each op's time according to CUPTI, from a jax.profiler trace.

With CUDA graphs on, a trace does not name ops. In a trace of the stamped program, the kernels
between two stamps are one op's. The plain program runs the same kernels in the same order.
"""

import bisect
import collections
import contextlib
import json
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np

import hloprof

WARM_UP = 3
STAMP = "hloprof_stamp"
CONTROL_FLOW = ("while", "conditional", "call")


class Kernel(NamedTuple):
    """Or a copy, or a fill."""

    start_ns: float
    end_ns: float
    name: str


Execution = tuple[str, list[Kernel]]
"""An op's name, and what it launched that time."""


@contextlib.contextmanager
def tracing(folder: str | None = None) -> Iterator[None]:
    """jax.profiler at its cheapest, which is without Python's calls."""
    options = jax.profiler.ProfileOptions()
    options.python_tracer_level = 0
    with (
        tempfile.TemporaryDirectory() as temporary,
        jax.profiler.trace(folder or temporary, profiler_options=options),
    ):
        yield


@contextlib.contextmanager
def traced() -> Iterator[list[Kernel]]:
    """When the block has ended, the list has what XLA's programs ran in it, by start."""
    kernels: list[Kernel] = []
    with tempfile.TemporaryDirectory() as folder:
        with tracing(folder):
            yield kernels
        (path,) = Path(folder).rglob("*.xplane.pb")
        kernels += sorted(
            Kernel(event.start_ns, event.end_ns, event.name)
            for plane in jax.profiler.ProfileData.from_file(str(path)).planes
            if plane.name.startswith("/device:GPU")
            for line in plane.lines
            if line.name.startswith("Stream")
            for event in line.events
            if any(key == "hlo_module" for key, _ in event.stats)
        )


def trace_of(function: Callable[..., Any], arguments: Any, steps: int) -> list[Kernel]:
    for _ in range(WARM_UP):
        jax.block_until_ready(function(*arguments))
    with traced() as kernels:
        for _ in range(steps):
            jax.block_until_ready(function(*arguments))
    return kernels


def kernel_times_us(jitted: Any, arguments: Any, steps: int = 20) -> dict[str, float]:
    """The median time of each kernel and copy in a step, by its name in the trace."""
    nanos = collections.defaultdict(list)
    for kernel in trace_of(jitted, arguments, steps):
        nanos[kernel.name].append(kernel.end_ns - kernel.start_ns)
    return {name: np.median(each) / 1e3 * len(each) / steps for name, each in nanos.items()}


def measure_under_trace(
    jitted: Any, arguments: Any, steps: int
) -> tuple[hloprof.Profile, list[Kernel]]:
    """Both profilers see the same steps. CUPTI lengthens stamps, so it stays on for calibration."""
    with traced() as kernels:
        _, profile = hloprof.measure(jitted, "stamp", None, steps, warmup=WARM_UP)(*arguments)
    return profile, kernels


def executions(profile: hloprof.Profile, kernels: list[Kernel]) -> list[Execution]:
    """The profile's timeline says only between which two stamps an op ran. Steps must be alike."""
    (run,) = json.loads(bytes(profile))["modules"][0]["runs"]
    stamps = [index for index, kernel in enumerate(kernels) if kernel.name == STAMP]
    per_step, rest = divmod(len(stamps), WARM_UP + run["timed_steps"])
    if rest or not stamps:
        raise RuntimeError(f"the trace's {len(stamps)} stamps do not divide into steps")
    names, steps, found = run["timeline"]["ops"], run["timeline"]["steps"], []
    by_step = np.reshape(stamps, (-1, per_step))[-len(steps) :]
    traced_ns = kernels[by_step[-1, 0]].end_ns - kernels[by_step[0, 0]].end_ns
    scale = traced_ns / (steps[-1]["start_ns"] - steps[0]["start_ns"])
    control = {row["name"] for row in run["rows"] if row["opcode"] in CONTROL_FLOW}
    for own, step in zip(by_step, steps, strict=True):
        ends = [kernels[index].end_ns - kernels[own[0]].end_ns for index in own]
        for op, start_ns, duration_ns in step["slices"]:
            closing = bisect.bisect(ends, (start_ns + duration_ns / 2) * scale)
            if names[op] not in control:
                found.append((names[op], kernels[own[closing - 1] + 1 : own[closing]]))
    # The slice of an op that launches nothing is so short that it may miss its interval.
    votes: collections.Counter[str] = collections.Counter()
    for name, launched in found:
        votes[name] += 1 if launched else -1
    return [(name, launched) for name, launched in found if launched and votes[name] > 0]


def in_plain_run(stamped: list[Execution], kernels: list[Kernel]) -> list[Execution] | None:
    """The same executions in a trace with no stamps. None if that has other kernels too."""
    if [k.name for k in kernels] != [k.name for _, launched in stamped for k in launched]:
        return None
    queue = iter(kernels)
    return [(name, [next(queue) for _ in launched]) for name, launched in stamped]


def begins_with_fill(execution: Execution) -> bool:
    return execution[1][0].name.startswith("Memset")


def medians_us(seen: list[Execution]) -> dict[str, float]:
    """An op of several kernels runs from the first one's start to the last one's end."""
    nanos = collections.defaultdict(list)
    for name, kernels in seen:
        nanos[name].append(max(kernel.end_ns for kernel in kernels) - kernels[0].start_ns)
    return {name: float(np.median(each)) / 1e3 for name, each in nanos.items()}

"""Each op's time according to CUPTI, from a jax.profiler trace.

With CUDA graphs on, a trace does not name ops. In a trace of the stamped program, the kernels
between two stamps are one op's. The plain program runs the same kernels in the same order.
"""

import bisect
import collections
import contextlib
import itertools
import json
import re
import tempfile
from typing import NamedTuple

import jax
import numpy as np

import hloprof
from gpu import turns
from gpu.internals import cheapest_trace, unsaved_trace

WARM_UP, STEPS = 3, 20
JOB_STEPS = 60
"""Most of them come after a job has made its stamps cheaper."""
STAMP = "hloprof_stamp"
CONTROL_FLOW = ("while", "conditional", "call")


class Kernel(NamedTuple):
    """Or a copy, or a fill."""

    start_ns: float
    end_ns: float
    name: str


@contextlib.contextmanager
def tracing(folder=None):
    with (
        tempfile.TemporaryDirectory() as temporary,
        jax.profiler.trace(folder or temporary, profiler_options=cheapest_trace()),
    ):
        yield


@contextlib.contextmanager
def traced():
    """When the block has ended, the list has what XLA's programs ran in it, by start."""
    kernels = []
    with unsaved_trace() as data:
        yield kernels
    kernels += sorted(
        Kernel(event.start_ns, event.end_ns, event.name)
        for plane in data[0].planes
        if plane.name.startswith("/device:GPU")
        for line in plane.lines
        if line.name.startswith("Stream")
        for event in line.events
        if any(key == "hlo_module" for key, _ in event.stats)
    )


def executions(profile, kernels):
    """Each op that ran, with what it launched that time.

    The profile's timeline says only between which two stamps an op ran. Steps must be alike.
    """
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
    votes = collections.Counter()
    for name, launched in found:
        votes[name] += 1 if launched else -1
    return [(name, launched) for name, launched in found if launched and votes[name] > 0]


def in_plain_run(stamped, kernels):
    """The same executions in a trace with no stamps. None if that has other kernels too."""
    if [k.name for k in kernels] != [k.name for _, launched in stamped for k in launched]:
        return None
    queue = iter(kernels)
    return [(name, [next(queue) for _ in launched]) for name, launched in stamped]


def in_job(stamped, kernels):
    """The same in a trace whose stamps have no order. None if most steps are not found there."""

    def kind(kernel):
        # A copy has other names inside a graph and outside.
        return re.sub(r"^(memcpy|memset).*", r"\1", kernel.name.lower())

    queue, found = iter(kernels), []
    for name, launched in itertools.cycle(stamped):
        ran = [next((it for it in queue if kind(it) == kind(like)), None) for like in launched]
        if None in ran:
            return found if len(found) > 0.9 * len(stamped) / STEPS * JOB_STEPS else None
        found.append((name, ran))


def without_overlap(seen):
    """A plain kernel may start while the one before it runs. That time is the earlier one's."""
    found, ended_ns = [], 0
    for name, (first, *rest) in seen:
        start_ns = min(max(first.start_ns, ended_ns), first.end_ns)
        found.append((name, [first._replace(start_ns=start_ns), *rest]))
        ended_ns = max(ended_ns, *(it.end_ns for it in (first, *rest)))
    return found


def medians_us(seen):
    """An op of several kernels runs from the first one's start to the last one's end."""
    nanos = collections.defaultdict(list)
    for name, kernels in seen:
        nanos[name].append(max(kernel.end_ns for kernel in kernels) - kernels[0].start_ns)
    return {name: float(np.median(each)) / 1e3 for name, each in nanos.items()}


def _beside(profile, seen):
    """For each op: CUPTI's time, and the profile's time and error."""
    ours = {row["name"]: (row["time_us"], row["error_us"]) for row in profile.rows()}
    return {name: (us, *ours[name]) for name, us in medians_us(seen).items()}


def _within_one_run(profile, times):
    """Takes out of each error the part that is there for a plain run: see docs/method.md."""
    empty_us = json.loads(bytes(profile))["devices"][0]["calibration"]["in_graph"]["median_us"]
    return {
        name: (theirs, ours, max(error**2 - (0.03 * ours) ** 2 - (0.4 * empty_us) ** 2, 0) ** 0.5)
        for name, (theirs, ours, error) in times.items()
    }


def as_a_job(jitted, arguments):
    """Gives the last result, and the profile."""
    with turns.alone_between_compiles(), hloprof.trace("stamp") as profile:
        for _ in range(JOB_STEPS):
            result = jax.block_until_ready(jitted(*arguments))
    return result, profile


def compare(jitted, arguments, job=None):
    """Each op's time by both profilers, in one run and against a trace of the plain program.

    `job` is a profile by `as_a_job`, if one is at hand.
    """
    job = job or as_a_job(jitted, arguments)[1]
    with traced() as job_kernels:
        traced_job = as_a_job(jitted, arguments)[1]
    measure = hloprof.measure(jitted, "stamp", iterations=STEPS, warmup=WARM_UP)
    with turns.alone_between_compiles():
        untraced = measure(*arguments)[1]
    # Both see the same steps. CUPTI lengthens stamps, so it stays on for the calibration.
    with traced() as kernels, turns.alone_between_compiles():
        beside = measure(*arguments)[1]
    with turns.alone():
        for _ in range(WARM_UP):
            jax.block_until_ready(jitted(*arguments))
        with traced() as plain_kernels:
            for _ in range(STEPS):
                jax.block_until_ready(jitted(*arguments))
    seen = executions(beside, kernels)
    plain, seen_in_job = in_plain_run(seen, plain_kernels), in_job(seen, job_kernels)
    return {
        "same_run": _within_one_run(beside, _beside(beside, seen)),
        "job_same_run": seen_in_job and _beside(traced_job, seen_in_job),
        "plain_run": plain and _beside(untraced, without_overlap(plain)),
        "job_plain_run": plain and _beside(job, without_overlap(plain)),
        "with_overlap": plain and medians_us(plain),
        "begin_with_fill": sorted({name for name, ran in seen if ran[0].name.startswith("Memset")}),
    }

"""How much longer a program's step is with stamps, and under jax.profiler."""

import contextlib
import functools

import jax

import hloprof
from gpu import turns
from gpu.internals import job, unsaved_trace
from gpu.programs import TIMED_PROGRAMS, jitted_as
from gpu.step_overhead import EVERY, overheads


def record(name, folder):
    with turns.shared():
        function, arguments = TIMED_PROGRAMS[name]()
        step = functools.partial(jitted := jitted_as(name, function), *arguments)
        jax.block_until_ready(step())
    # A job reads the GPU's samples even while it waits, which would disturb another's timing.
    with turns.alone(), contextlib.ExitStack() as jobs:

        def way(label, **options):
            return {label: jobs.enter_context(job(folder / f"{name}.{label}.hloprof", **options))}

        ways = way("every_op") | way("in_line", stamps="in_line")
        found = overheads(step, ways) | overheads(step, {"traced": unsaved_trace}, settling=2)
        if name.startswith("gpt2"):
            found |= overheads(step, {"waiting": ways["every_op"]}, waits=True, settling=2)
        if name == "gpt2_train":
            rows = hloprof.measure(jitted, "stamp", iterations=3)(*arguments)[1].rows()
            kernels = [row["name"] for row in rows if not row["fusion"]]
            few = way("sparse", every=EVERY) | way("ten_ops", ops=kernels[:10])
            found |= overheads(step, few, period=EVERY, settling=2)
    return found

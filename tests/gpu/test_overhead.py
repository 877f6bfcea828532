"""What profiling costs in step time and compile time, beside jax.profiler.

Only GPT-2 has targets. The other programs are measured for docs/figures.md.
"""

import statistics
import time

import jax
import pytest

import hloprof
from gpu.figures import AtMost
from gpu.programs import PROGRAMS
from gpu.recordings import Recording, each

pytestmark = [pytest.mark.bench, pytest.mark.timed]
RUNS = [Recording("overhead", name) for name in PROGRAMS]
MOST_OUTSIDE_A_WINDOW = 1.2
TRAINING_TARGETS = {"every_op": 0.03, "sparse": 0.003, "ten_ops": 0.003}


@each("run", RUNS)
def test_step_time(run, figures):
    found, cells = run.found(), {}
    targets = {
        "gpt2_train": TRAINING_TARGETS,
        "gpt2_forward": {"every_op": found["traced"]["added"]},
    }.get(run.name, {})
    for way in found.keys() & {*TRAINING_TARGETS, "waiting", "traced"}:
        added, error = found[way]["added"], found[way]["error"]
        cells[way] = AtMost(added, targets[way], targets[way] + error) if way in targets else added
        cells[f"{way}_error"] = error
    plain_us = found["every_op"]["plain_us"]
    figures("overhead", run.name, **cells, plain_us=plain_us, added_us=found["added_us"])


@each("run", RUNS)
def test_compile_time(run, figures):
    found = run.found()
    first_s, added_s = found["first_s"], found["stamped_s"] - found["again_s"]
    of_first = AtMost(added_s / first_s, 0.5) if run.name == "gpt2_train" else added_s / first_s
    cells = {"first_s": first_s, "added_s": added_s, "of_again": added_s / found["again_s"]}
    figures("compile_time", run.name, **cells, of_first=of_first)


@each("run", [Recording("overhead", "gpt2_train")])
def test_a_whole_profile_with_probes(run, figures):
    found = run.found()
    plain_s = found["tracing_s"] + found["first_s"]
    figures(
        "probe_cost",
        run.name,
        plain_s=plain_s,
        time=AtMost(1 + found["measure_s"] / plain_s, 3),
        plain_gb=found["plain_peak"] / 1e9,
        memory=AtMost(found["measure_peak"] / found["plain_peak"], 1.25),
    )


def test_calls_outside_a_window(figures):
    """A kernel of a few microseconds, so that the host's dispatch is all that counts."""
    step, x, calls = jax.jit(lambda x: x * 2 + 1), jax.numpy.ones(1024), 2000

    def call_us():
        step(x), step(x)
        began = time.perf_counter()
        for _ in range(calls):
            result = step(x)
        result.block_until_ready()
        return (time.perf_counter() - began) / calls * 1e6

    rounds = {"plain_us": [], "before": [], "after": []}
    for _ in range(15):
        for name, window in [("before", {"skip": 10**6}), ("after", {"steps": 1})]:
            rounds["plain_us"].append(plain_us := call_us())
            with hloprof.trace("stamp", **window):
                rounds[name].append(call_us() / plain_us)
    medians = {name: statistics.median(found) for name, found in rounds.items()}
    ratios = {name: AtMost(medians[name], MOST_OUTSIDE_A_WINDOW) for name in ("before", "after")}
    figures("window", "One tiny kernel", **medians | ratios)

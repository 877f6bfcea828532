"""What profiling costs in compile time, and how much a default profile explains."""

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
MOST_PLAIN_COMPILES = 3
# docs/figures.md says why a program that compiles quickly misses that.
QUICK_PROFILE_S = 7
MOST_UNOWNED, MOST_UNOWNED_IN_TRAINING = 0.1, 0.05


@each("run", RUNS)
def test_compile_time(run, figures):
    found = run.found()
    first_s, added_s = found["first_s"], found["stamped_s"] - found["again_s"]
    of_first = AtMost(added_s / first_s, 0.5) if run.name == "gpt2_train" else added_s / first_s
    cells = {"first_s": first_s, "added_s": added_s, "of_again": added_s / found["again_s"]}
    figures("compile_time", run.name, **cells, of_first=of_first)


@each("run", RUNS)
def test_a_whole_profile_with_probes(run, figures):
    found = run.found()
    plain_s, is_training = found["tracing_s"] + found["first_s"], run.name == "gpt2_train"
    most = max(MOST_PLAIN_COMPILES, 1 + QUICK_PROFILE_S / plain_s)
    memory = found["measure_peak"] / found["plain_peak"]
    figures(
        "probe_cost",
        run.name,
        plain_s=plain_s,
        time=AtMost(1 + found["measure_s"] / plain_s, MOST_PLAIN_COMPILES, most),
        plain_gb=found["plain_peak"] / 1e9,
        memory=AtMost(memory, 1.25) if is_training else memory,
    )


@each("run", RUNS)
def test_nearly_all_fusion_time_has_an_owner(run, figures):
    rows = run.profile(f"{run.name}.default").rows()
    fusions = [row for row in rows if row["opcode"] == "fusion" and row["time_us"]]
    divided = [row for row in fusions if row["unexplained_us"] is not None]
    all_us = sum(row["time_us"] * row["count"] for row in fusions)

    def share(us):
        return sum(us(row) * row["count"] for row in divided) / all_us

    unexplained, undivided = (
        share(lambda it: abs(it["unexplained_us"])),
        1 - share(lambda it: it["time_us"]),
    )
    most = MOST_UNOWNED_IN_TRAINING if run.name == "gpt2_train" else MOST_UNOWNED
    figures(
        "owners",
        run.name,
        ops=share(lambda it: it["time_us"] - it["base_us"]),
        traffic=share(lambda it: sum(part["time_us"] or 0 for part in it["traffic"])),
        launch=share(lambda it: it["launch_us"]),
        unexplained=unexplained,
        undivided=undivided,
        unowned=AtMost(unexplained + undivided, most),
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

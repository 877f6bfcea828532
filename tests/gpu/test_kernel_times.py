"""Sets the times from stamps, and their errors, against CUPTI's."""

import numpy as np
import pytest

import held_out
from gpu.figures import AtLeast, AtMost
from gpu.recordings import Recording, each
from workloads import WORKLOADS

pytestmark = pytest.mark.gpu
RUNS = [*(Recording("workload", name) for name in WORKLOADS), Recording("kernel_times", "flax_job")]
HELD_OUT = Recording("kernel_times", "held_out")
LONG_US, TIMER_STEP_US = 10, 0.032
# Their plain traces hold other kernels or copies than those between stamps; convnet's seldom does.
UNMATCHED = ("scan_rnn", "flax_job", "convnet")
# docs/figures.md says why these miss.
TOLERATED_LONG_MEDIAN, TOLERATED_P90_WITH_FILLS = {"gpt2_forward": 0.02}, 0.08
# A median moves by a step or two of the timer between runs, and that of one long kernel by more.
TOLERATED_MEDIAN_US, TOLERATED_OF_ONE_US = 0.1 + 2 * TIMER_STEP_US, 0.3
TOLERATED_JOB_MEDIAN_US = 0.3


def found_of(run, name):
    """A recording holds one program, or several by name."""
    return run.found().get(name) or run.found()


def errors(times):
    theirs, ours, error = np.transpose(list(times.values()))
    apart = np.abs(ours - theirs)
    long = (apart / theirs)[theirs > LONG_US]
    median, p90 = np.percentile(long, [50, 90]) if long.size else (None, None)
    cells = {"ops": apart.size, "median_us": np.median(apart), "worst_us": apart.max()}
    cells |= {"covered": np.mean(apart <= error), "error_us": np.median(error)}
    return cells | {"long": long.size, "long_median": median, "long_p90": p90}


def with_coverage_target(cells):
    """`error_us` is a 95% interval. Among a few dozen ops, chance alone can leave a tenth out."""
    return cells | {"covered": AtLeast(cells["covered"], 0.95, tolerated=0.9)}


@each("run", RUNS)
def test_stamps_agree_with_cupti(run, figures):
    found = found_of(run, run.name)
    times, fills = found["same_run"], found["begin_with_fill"]
    cells = with_coverage_target(errors(times))
    assert cells["long"] or run.name == "scan_rnn"
    unfilled = errors({op: it for op, it in times.items() if op not in fills})
    tolerated_us = TOLERATED_MEDIAN_US if len(times) > 1 else TOLERATED_OF_ONE_US
    cells |= {
        "median_us": AtMost(cells["median_us"], 0.1, tolerated_us),
        "long_median": AtMost(cells["long_median"], 0.01, TOLERATED_LONG_MEDIAN.get(run.name)),
        "long_p90": AtMost(cells["long_p90"], 0.03, TOLERATED_P90_WITH_FILLS if fills else None),
        "unfilled_p90": AtMost(unfilled["long_p90"], 0.03) if fills else None,
    }
    figures("kernel_times", run.name, **cells)


@pytest.mark.parametrize("name", held_out.PROGRAMS)
@each("run", [HELD_OUT])
def test_the_error_covers_programs_that_it_was_not_fitted_to(run, name, figures):
    figures("held_out", name, **with_coverage_target(errors(run.found()[name]["same_run"])))


@each("run", RUNS)
def test_a_jobs_stamps_agree_with_cupti(run, figures):
    times = found_of(run, run.name)["job_same_run"]
    assert times, "the job's trace has other kernels"
    cells = errors(times)
    tolerated_us = TOLERATED_JOB_MEDIAN_US if cells["ops"] > 1 else 2 * TOLERATED_OF_ONE_US
    cells["median_us"] = AtMost(cells["median_us"], 0.11, tolerated_us)
    cells["covered"] = AtLeast(cells["covered"], 0.95, tolerated=0.75)
    figures("job_times", run.name, **cells)


@pytest.mark.parametrize("way", ["plain_run", "job_plain_run"])
@pytest.mark.parametrize(
    ("run", "name"),
    [(it, it.name) for it in RUNS] + [(HELD_OUT, name) for name in held_out.PROGRAMS],
    ids=lambda it: it if isinstance(it, str) else "",
)
def test_the_error_covers_a_plain_run(run, name, way, figures):
    found = found_of(run, name)
    if not found[way]:
        assert name in UNMATCHED
        pytest.skip("its plain trace has other kernels")
    cells = errors(found[way])
    whole = {op: (found["with_overlap"][op], *ours) for op, (_, *ours) in found[way].items()}
    cells["with_overlap"] = errors(whole)["covered"]
    is_training = name == "gpt2_train"
    tolerated = 0.85 if is_training else 0.7
    # By CUPTI an FFT holds any wait for the host between its kernels. Other ops must still pass.
    others = {op: it for op, it in found[way].items() if not op.startswith("fft")}
    share_of_others = len(others) / cells["ops"]
    assert errors(others)["covered"] >= tolerated
    cells["covered"] = AtLeast(cells["covered"], 0.9, tolerated * share_of_others)
    cells["error_us"] = AtMost(cells["error_us"], 0.52, 0.6) if is_training else cells["error_us"]
    figures(way, name, **cells)

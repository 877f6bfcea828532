"""Sets the probes of each workload against its real kernels."""

import numpy as np
import pytest

from gpu.figures import AtLeast
from gpu.recordings import Recording, each
from workloads import WORKLOADS

pytestmark = pytest.mark.gpu
RUNS = [Recording("workload", name) for name in WORKLOADS]
CLOSE_FRACTION, CLOSE_US = 0.05, 0.2
LEAST_CLOSE_SHARE = 0.8
# docs/figures.md says why these miss.
TOLERATED_CLOSE_SHARE, TOLERATED_US = {"convnet": 0.7}, {"scan_rnn": 0.7}


def is_close(row, us=CLOSE_US):
    return abs(row["copy_us"] - row["time_us"]) <= max(CLOSE_FRACTION * row["time_us"], us)


def share_of(rows):
    return sum(row["share"] or 0 for row in rows)


@each("run", RUNS)
def test_an_exact_copy_takes_as_long_as_its_kernel_or_the_row_says_so(run, figures):
    rows = run.profile(run.name).rows()
    probed = [row for row in rows if row["copy_us"] is not None]
    close = list(filter(is_close, probed))
    for row in probed:
        is_covered = abs(row["copy_us"] - row["time_us"]) <= row["error_us"]
        assert is_close(row) or is_covered or "its copies ran" in (row["note"] or ""), row
    ops = [row for row in rows if row["self_us"] is not None]
    share, tolerated = share_of(close) / share_of(probed), TOLERATED_CLOSE_SHARE.get(run.name)
    if run.name in TOLERATED_US:
        assert all(is_close(row, TOLERATED_US[run.name]) for row in probed)
        tolerated = share
    figures(
        "exact_copies",
        run.name,
        probed=len(probed),
        close=len(close),
        close_share=AtLeast(share, LEAST_CLOSE_SHARE, tolerated),
        ops=len(ops),
        above_error=sum(row["self_us"] > row["error_us"] for row in ops),
    )


@each("run", RUNS)
def test_probes_do_not_disturb_kernel_times(run):
    """Two profiles differ by their errors, and by the clock rate, which no error covers."""
    probed, stamped = run.profile(run.name), run.profile(f"{run.name}.stamp")
    rates = [profile.steps()[0]["sm_clock_mhz"] for profile in (probed, stamped)]
    drift = max(rates) / min(rates) - 1
    pairs = [(row, stamped[row["name"]]) for row in probed.rows() if row["time_us"]]
    apart = [abs(a["time_us"] - b["time_us"]) for a, b in pairs]
    errors = [np.hypot(a["error_us"], b["error_us"]) + drift * a["time_us"] for a, b in pairs]
    assert np.median(np.divide(apart, errors)) <= 1


@pytest.mark.parametrize(
    ("run", "again"),
    [(Recording("workload", "gpt2_train"), Recording("again", "gpt2_train"))],
    ids=["gpt2_train"],
)
def test_a_second_process_finds_the_same_costs_in_a_training_step(run, again, figures):
    rows = run.profile(run.name).rows()

    def costs(rows):
        return {(r["fusion"], r["name"], r["shape"]): r for r in rows if r["self_us"] is not None}

    first, second = costs(rows), costs(again.profile(f"{again.name}.again").rows())
    pairs = [(first[op], second[op]) for op in first.keys() & second.keys()]
    # Two figures below their errors would agree whatever they were.
    agree = [
        abs(a["self_us"] - b["self_us"]) <= np.hypot(a["error_us"], b["error_us"])
        for a, b in pairs
        if a["self_us"] > a["error_us"] or b["self_us"] > b["error_us"]
    ]
    assert len(agree) > 100
    figures("training_probes", run.name, agreeing=AtLeast(np.mean(agree), 0.9), compared=len(agree))

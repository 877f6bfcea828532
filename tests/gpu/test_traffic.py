"""Sets the parts of kernels against edits of the JAX source."""

import pytest

import known_traffic
from common import faults
from gpu.figures import AtMost
from gpu.record.known_answers import GROUPS, is_suspect
from gpu.recordings import Recording, each

pytestmark = pytest.mark.gpu
MOST_OFF = 0.1
# docs/figures.md says why it misses.
TOLERATED_OFF = {"converted_in_a_matmul": 0.25}


def first_argument(profile):
    (found,) = [
        (row, load)
        for row in profile.rows()
        for load in row["traffic"] or ()
        if load["array"] == "arguments[0]"
    ]
    return found


def of_a_scalar(profile):
    kernel, load = first_argument(profile)
    return kernel, load["marginal_us"], load["marginal_error_us"]


def of_a_narrower_operand(profile):
    """Half of the load's part. If arithmetic hides the load, no more than all of it saves."""
    kernel, load = first_argument(profile)
    half, whole = (load["time_us"] / 2, load["error_us"] / 2), of_a_scalar(profile)[1:]
    return kernel, *(half if kernel["bound"] == "memory" else min(half, whole))


def of_a_dropped_result(profile):
    (kernel,) = [row for row in profile.rows() if row["traffic"]]
    stores = [it for it in kernel["traffic"] if it["kind"] == "store"]
    store = max(stores, key=lambda it: (it["bytes"], it["position"]))
    return kernel, store["marginal_us"], store["marginal_error_us"]


def of_an_op(profile):
    ops = [row for row in profile.rows() if is_suspect(row) or row["opcode"] == "transpose"]
    op = max(ops, key=lambda row: row["marginal_us"] or 0)
    return profile[op["fusion"]], op["marginal_us"], op["error_us"]


PREDICTIONS = {
    "scalars": of_a_scalar,
    "narrower": of_a_narrower_operand,
    "dropped": of_a_dropped_result,
    "accesses": of_an_op,
}


@pytest.mark.parametrize(
    ("run", "name"),
    [
        pytest.param(Recording("known_answers", group), name, id=name)
        for group in known_traffic.GROUPS
        for name in GROUPS[group]
    ],
)
def test_an_edit_saves_what_was_predicted(run, name, figures):
    profile, truth = run.profile(name), run.found()[name]
    assert faults(profile) == []
    assert truth["has_as_many_kernels"]
    kernel, predicted_us, error_us = PREDICTIONS[run.name](profile)
    off = abs(predicted_us - truth["saving_us"]) / kernel["time_us"]
    figures(
        "traffic",
        name,
        kernel_us=kernel["time_us"],
        bound=kernel["bound"],
        saving_us=truth["saving_us"],
        predicted_us=predicted_us,
        error_us=error_us,
        off=AtMost(off, MOST_OFF, TOLERATED_OFF.get(name)),
    )


@each("run", [Recording("known_answers", "accesses")])
def test_the_copy_of_a_contended_scatter_takes_as_long_as_the_scatter(run):
    kernel = of_an_op(run.profile("contended_scatter"))[0]
    assert kernel["copy_us"] == pytest.approx(kernel["time_us"], rel=0.15)


@each("run", [Recording("workload", "gpt2_train")])
def test_a_library_calls_traffic_is_an_estimate_from_the_measured_bandwidth(run):
    profile = run.profile(run.name)
    (device,) = profile.devices
    bandwidth = device["measured_bytes_per_us"]
    assert 0.7 < bandwidth / device["peak_bytes_per_us"] < 1
    calls = [row for row in profile.rows() if row["opcode"] == "custom-call"]
    assert calls and all(row["unexplained_us"] is None for row in calls)
    for call in calls:
        assert not any(part["is_measured"] for part in call["traffic"])
        estimate_us = sum(part["time_us"] for part in call["traffic"])
        assert estimate_us == pytest.approx(
            min(call["bytes"] / bandwidth, call["time_us"]), abs=0.01
        )

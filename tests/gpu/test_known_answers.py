"""Sets the cost of ops in `probe` mode against what editing them out of the JAX source saves."""

import pytest

from common import faults
from gpu.figures import AtMost
from gpu.record.known_answers import is_suspect
from gpu.recordings import Recording, each
from known_answers import GROUPS

pytestmark = pytest.mark.gpu
# Both are fractions of the kernel's time.
MOST_OFF, EXPENSIVE = 0.1, 0.1
# docs/figures.md says why a repeat may miss.
TOLERATED_OFF = {"repeated": 0.15, "reductions": 0.15}
EDITED_GOES_TO_TRITON = "integer_division"


def measured_ops(profile):
    return [row for row in profile.rows() if row["self_us"] is not None]


@pytest.mark.parametrize(
    ("run", "name"),
    [
        pytest.param(Recording("known_answers", group), build.__name__, id=build.__name__)
        for group, programs in GROUPS.items()
        for build in programs
    ],
)
def test_the_suspect_costs_what_its_edit_saves(run, name, figures):
    profile, truth = run.profile(name), run.found()[name]
    assert faults(profile) == []
    assert truth["is_fused_alike"] or name == EDITED_GOES_TO_TRITON
    ops = measured_ops(profile)
    suspects = [row for row in ops if is_suspect(row)]
    chief = max(suspects, key=lambda row: (row["self_us"], row["marginal_us"]))
    suspects = [row for row in suspects if row["fusion"] == chief["fusion"]]
    kernel_us, saving_us = profile[chief["fusion"]]["time_us"], truth["saving_us"]
    self_us = sum(row["self_us"] for row in suspects)
    # In the other groups, ops that are no suspects cost as much.
    if run.name == "removed":
        costliest = max(ops, key=lambda row: row["self_us"])
        if saving_us > EXPENSIVE * kernel_us:
            assert costliest in suspects
        else:
            assert costliest["self_us"] < EXPENSIVE * kernel_us
    fused = [row for row in profile.rows() if row["fusion"] == chief["fusion"]]
    figures(
        run.name,
        name,
        **truth,
        opcode=chief["opcode"],
        kernel_us=kernel_us,
        self_us=self_us,
        # Ops that were repeated together share one error, so these add in full.
        error_us=sum(row["error_us"] for row in suspects),
        off=AtMost(abs(self_us - saving_us) / kernel_us, MOST_OFF, TOLERATED_OFF.get(run.name)),
        equal_share_us=kernel_us * len(suspects) / len(fused),
    )


@each("run", [Recording("known_answers", "removed")])
def test_the_planted_tan_has_its_cost_and_the_multiply_that_makes_it_slow_has_none(run):
    ops, saving_us = (
        measured_ops(run.profile("planted_tan")),
        run.found()["planted_tan"]["saving_us"],
    )
    (tan,) = [row for row in ops if row["opcode"] == "tan"]
    (multiply,) = [row for row in ops if row["dominator"] == tan["name"]]
    assert tan["self_us"] == pytest.approx(saving_us, rel=0.1)
    assert tan["self_us"] >= 0.9 * sum(row["self_us"] for row in ops)
    assert multiply["self_us"] < max(multiply["error_us"], 0.01 * saving_us)

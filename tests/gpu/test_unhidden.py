"""Sets `unhidden_us` against an edit that adds many more of the op, and against another process."""

import math

import pytest

from common import SAMPLES, faults
from gpu.figures import AtMost
from gpu.recordings import Recording, each, profile_by
from known_answers import ADDED, UNHIDDEN

pytestmark = pytest.mark.gpu
MOST_OFF = 0.25


@pytest.mark.parametrize("opcode", UNHIDDEN)
@each("run", [Recording("known_answers", "unhidden")])
def test_an_op_costs_what_each_of_many_more_adds(run, opcode, figures):
    profile, truth = run.profile(opcode), run.found()[opcode]
    assert faults(profile) == [] and truth["has_as_many_kernels"]
    (op,) = [row for row in profile.rows() if row["unhidden_us"] is not None]
    true_us = -truth["saving_us"] / ADDED
    off = AtMost(abs(op["unhidden_us"] / true_us - 1), MOST_OFF)
    cells = {"unhidden_us": op["unhidden_us"], "error_us": op["unhidden_error_us"]}
    figures("unhidden", opcode, **cells, true_us=true_us, off=off)


@pytest.mark.timed
def test_add_3_3_has_a_number_on_which_two_processes_agree(tmp_path, figures):
    replay = ("replay", SAMPLES / "dumps/flax_gpt2.jax-0.6.2.hlo", "--op=add.3.3")
    rows = [profile_by(tmp_path / name, *replay)["add.3.3"] for name in "ab"]
    (a, a_error), (b, b_error) = (
        (1e3 * it["unhidden_us"], 1e3 * it["unhidden_error_us"]) for it in rows
    )
    figures(
        "add",
        "add.3.3",
        first_ns=a,
        second_ns=b,
        error=AtMost(max(a_error / a, b_error / b), MOST_OFF),
        apart_ns=AtMost(abs(a - b), math.hypot(a_error, b_error)),
    )

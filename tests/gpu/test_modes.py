"""Each mode leaves a workload's results as they were, and gives each op a figure or a reason."""

import json
import re

import numpy as np
import pytest

from common import SAMPLES, faults
from gpu.cupti import CONTROL_FLOW
from gpu.figures import AtMost
from gpu.recordings import Recording, each, profile_by, python
from workloads import WORKLOADS

pytestmark = pytest.mark.gpu
RUNS = [Recording("workload", name) for name in WORKLOADS]
NOISE_MARGIN = 2
TOLERATED_OF_ALLOWED = {"gpt2_train": 1.25}


@each("run", RUNS)
def test_results_are_those_of_a_plain_run(run, figures):
    found, cells = run.found(), {}
    noise = NOISE_MARGIN * np.array(found["plain"])
    assert np.isfinite([noise, found["split_limit"]]).all()
    unchanged = dict.fromkeys(["stamp", "job", "probe"], noise)
    for mode, limits in (unchanged | {"split": found["split_limit"]}).items():
        cells[mode], cells[f"{mode}_rms"] = map(AtMost, found[mode], limits)
    fused = [row for row in run.profile(f"{run.name}.split").rows() if row["fusion"]]
    alone = sum(row["alone_us"] is not None for row in fused)
    cells |= {"plain": found["plain"][0], "moved": found["moved"][0]}
    figures("results", run.name, **cells, alone=alone, fused=len(fused))


@pytest.mark.parametrize(
    ("suffix", "field"), [(".stamp", None), (".job", None), ("", "self_us"), (".split", "alone_us")]
)
@each("run", RUNS)
def test_each_op_has_its_plain_name_and_a_figure_or_a_note(run, suffix, field):
    profile = run.profile(run.name + suffix)
    rows, plain = profile.rows(), (run.folder / f"{run.name}.plain.hlo").read_text()
    assert {row["name"] for row in rows} <= set(re.findall(r"%([\w.-]+) = ", plain))
    assert faults(profile) == []
    kernels = [row for row in rows if not row["fusion"] and row["count"]]
    assert kernels and all(row["time_us"] is not None for row in kernels)
    if field:
        fused = [row for row in rows if row["fusion"]]
        assert any(row[field] is not None for row in fused)
        assert all(row["note"] for row in fused if row[field] is None)


@each("run", RUNS)
def test_kernel_details_name_each_fusions_own_kernel(run):
    """XLA names a fusion's kernel after it, or after an identical one."""
    ran = [r for r in run.profile(run.name).rows() if r["opcode"] == "fusion" and r["time_us"]]
    shapes = {re.sub(r"\W", "_", row["name"]): row["shape"] for row in ran}
    assert ran
    assert [shapes.get(r["kernel_details"][0]["name"]) for r in ran] == [r["shape"] for r in ran]


@each("run", [Recording("workload", "gpt2_forward")])
def test_a_piece_of_a_split_has_kernel_details_too(run):
    alone = [row for row in run.profile(f"{run.name}.split").rows() if row["opcode"] == "tanh"]
    assert alone and all(row["kernel_details"] for row in alone)


def test_the_command_times_each_kernel_of_a_split(tmp_path):
    profile = profile_by(tmp_path / "p", "run", "--mode=split", SAMPLES / "gpt2.py")
    kernels = [row for row in profile.rows(modules="jit__gpt2") if not row["fusion"]]
    assert kernels and all(row["time_us"] for row in kernels)


@each("run", RUNS)
def test_trace_mode_gives_the_ops_and_times_of_stamp_mode(run, figures):
    def times(mode):
        profile = run.profile(f"{run.name}.{mode}")
        assert faults(profile) == []
        kernels = (
            it for it in profile.rows() if not it["fusion"] and it["opcode"] not in CONTROL_FLOW
        )
        # The end of an async op launches nothing.
        kernels = (it for it in kernels if not it["opcode"].endswith("-done"))
        return {row["name"]: row["time_us"] for row in kernels if row["time_us"] is not None}

    stamped, traced = times("stamp"), times("trace")
    apart = np.array([abs(us - stamped[name]) for name, us in traced.items()])
    allowed = np.maximum(0.3, 0.03 * np.array(list(traced.values())))
    figures(
        "trace_mode",
        run.name,
        ops=len(traced),
        missing=AtMost(len(stamped.keys() - traced.keys()), 0),
        median_us=np.median(apart),
        relative=np.median(apart / list(traced.values())),
        of_allowed=AtMost(np.median(apart / allowed), 1, TOLERATED_OF_ALLOWED.get(run.name)),
    )


@each("run", RUNS)
def test_the_arrays_at_the_peak_make_up_what_xla_needs(run, figures):
    profile, xla_bytes = run.profile(f"{run.name}.stamp"), run.found()["xla_bytes"]
    assert profile.steps()[0]["peak_bytes"] == xla_bytes
    said = python("-m", "hloprof", "memory", run.folder / f"{run.name}.plain.hlo", "--format=json")
    arrays = json.loads(said.stdout)
    peak = AtMost(abs(arrays[0]["peak_bytes"] / xla_bytes - 1), 0.1)
    gaps = AtMost(abs(sum(it["bytes"] for it in arrays) / xla_bytes - 1), 0.1, tolerated=0.2)
    figures("memory", run.name, xla_mb=xla_bytes / 1e6, peak=peak, off=gaps)

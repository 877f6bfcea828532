"""Sets the account of the wall clock, and its findings, against jobs' own timers."""

from pathlib import Path

import pytest

from common import SAMPLES
from gpu.figures import AtLeast, AtMost
from gpu.record.followed import jobs_folder, named_lines
from gpu.recordings import Recording, each

pytestmark = pytest.mark.bench
KINDS = {
    "slow_loader": "host_work",
    "blocking_read": "blocking_read",
    "large_transfer": "transfer",
    "large_upload": "transfer",
    "recompile": "recompile",
    "eager_update": "eager",
}
OFF_WHEN_TRACED = ("blocking_read", "eager_update")
PLANTED = [Recording("jobs", name) for name in KINDS]
HEALTHY = Recording("jobs", "healthy")
OUTSIDE = [Recording("followed", name) for name in ("decode", "llama") if jobs_folder()]
PARTS = ("programs_us", "compile_us", "transfer_us", "host_us", "own_us")
in_each_mode = pytest.mark.parametrize("mode", ["probe", "trace"])


def off(value, truth):
    return abs(value / truth - 1)


@in_each_mode
@each("run", PLANTED)
def test_the_first_finding_names_the_fault_and_its_saving(run, mode, figures):
    found, first = run.found(), run.profile(f"{run.name}.{mode}").rows(by="finding")[0]
    script = SAMPLES / "jobs" / f"{run.name}.py"
    is_named = named_lines(first, script, script.read_text().splitlines())[0].endswith("# mistake")
    assert first["kind"] == KINDS[run.name]
    gain_us = found["written"]["us"] - found["fixed"]["us"]
    cells = {"job": run.name, "mode": mode, "written_us": found["written"]["us"]}
    cells |= {"gain_us": gain_us, "saving_us": first["saving_us"]}
    is_traced = mode == "trace"
    figures(
        "faults",
        run.name + mode,
        **cells,
        named=AtLeast(int(is_named), 1, 0 if is_traced and run.name == "large_upload" else None),
        off=AtMost(
            off(first["saving_us"], gain_us),
            0.25,
            0.5 if is_traced and run.name in OFF_WHEN_TRACED else None,
        ),
    )


@each("run", [*PLANTED, HEALTHY])
def test_the_parts_are_those_that_other_clocks_give(run, figures):
    """The parts sum to hloprof's own span by construction, so that proves nothing."""
    found = run.found()
    (stamps,), (trace,) = (
        run.profile(f"{run.name}.{it}").wall_clock() for it in ("probe", "trace")
    )
    mean, traced = stamps["steady"]["mean"], trace["steady"]["mean"]
    period_us = mean["wall_us"] - mean["own_us"]
    idle = 1 - mean["programs_us"] / period_us
    whole_us = sum(stamps["whole"][part] for part in PARTS)
    figures(
        "parts",
        run.name,
        whole=AtMost(off(whole_us, found["probe"]["whole_us"]), 0.02),
        period=off(period_us, found["written"]["us"]),
        programs=off(mean["programs_us"], traced["programs_us"]),
        idle=AtMost(idle, 0.02) if run == HEALTHY else idle,
        traced_idle=1 - traced["programs_us"] / (traced["wall_us"] - traced["own_us"]),
    )


@each("run", OUTSIDE)
def test_following_the_findings_comes_near_the_fixed_version(run, figures):
    found, script = run.found(), Path(jobs_folder(), f"{run.name}.py")
    findings, lines = (
        run.profile(f"{run.name}.0").rows(by="finding"),
        script.read_text().splitlines(),
    )
    named = {it["kind"]: "".join(named_lines(it, script, lines)) for it in reversed(findings)}
    if run.name == "decode":
        assert findings[0]["kind"] == "recompile" and "concatenate" in named["recompile"]
    else:
        assert "float(" in named["blocking_read"]
        assert "rng.choice" in named["blocking_read"] + named.get("host_work", "")
    times = {f"{key}_us": found[key]["us"] for key in ("written", "fixed", "followed")}
    ratio = AtMost(times["followed_us"] / times["fixed_us"], 1.2)
    figures("followed", run.name, **times, ratio=ratio, edits=", ".join(found["edits"]))

"""Runs the ROCm clock on an NVIDIA GPU, through a stand-in for HIP, beside the CUDA clock."""

import statistics

import pytest

from common import SAMPLES, faults
from gpu.figures import AtMost
from gpu.recordings import Recording, hip_environment, profile_by

pytestmark = pytest.mark.gpu
FIELDS = {"stamp": "time_us", "probe": "self_us", "split": "alone_us"}
# Outside a graph a kernel's time holds its launch gap, which CUDA's clock can take off.
GAP_US, LONG_US = 3.0, 10.0
LONG_SHARE = {"stamp": 0.05, "probe": 0.15, "split": 0.05}


@pytest.fixture(scope="module")
def hip(tmp_path_factory):
    return hip_environment(tmp_path_factory.getbasetemp())


def compare(mode, cuda, rocm):
    assert "gfx90a" in rocm.devices[0]["model"]
    assert set(faults(rocm)) <= set(cuda.warnings)
    counts = [{row["name"]: row["count"] for row in profile.rows()} for profile in (cuda, rocm)]
    assert counts[0] == counts[1]
    field = FIELDS[mode]
    rows = [row for row in cuda.rows() if row[field] is not None and row["opcode"] != "while"]
    if mode == "stamp":
        assert all("outside a GPU graph" in rocm[row["name"]]["note"] for row in rows)
    apart = [(row[field], abs(rocm[row["name"]][field] - row[field])) for row in rows]
    long = [by <= GAP_US + LONG_SHARE[mode] * us for us, by in apart if us > LONG_US]
    assert long and all(long), apart
    median_us = AtMost(statistics.median(by for _, by in apart), GAP_US)
    return {"ops": len(rows), "median_us": median_us, "worst_us": max(by for _, by in apart)}


@pytest.mark.parametrize("mode", FIELDS)
@pytest.mark.parametrize(
    ("cuda", "rocm"), [(Recording("clocks", "cuda"), Recording("clocks", "rocm"))], ids=["ladder"]
)
def test_both_clocks_give_the_same_profile(cuda, rocm, mode, figures):
    # Splitting may round otherwise, and `tan` makes much of that.
    assert mode == "split" or (cuda.found()[mode] and rocm.found()[mode])
    profiles = [run.profile(f"{run.name}.{mode}") for run in (cuda, rocm)]
    figures("hip", mode, **compare(mode, *profiles))


@pytest.mark.timed
def test_both_clocks_give_the_same_replay(hip, tmp_path, figures):
    """Short kernels, on which a wait for the host shows most."""
    replay = [tmp_path / "p", "replay", SAMPLES / "dumps/gpt2_forward.hlo", "--mode=stamp"]
    figures("hip", "replay", **compare("stamp", profile_by(*replay), profile_by(*replay, **hip)))


@pytest.mark.timed
@pytest.mark.parametrize(
    ("kilohertz", "status", "words"),
    [
        (None, 0, "ok    split mode"),
        (0, 0, "rate measured by hloprof"),
        (24000, 1, "FAIL  known len"),
    ],
    ids=["cuda", "no rate", "a wrong rate"],
)
def test_doctor_judges_the_clocks_rate(kilohertz, status, words, hip, cli):
    env = {} if kilohertz is None else hip | {"HIP_STAND_IN_KILOHERTZ": str(kilohertz)}
    ran = cli("doctor", "--device=0", env=env)
    assert (ran.returncode, words in ran.stdout) == (status, True), ran.stdout + ran.stderr

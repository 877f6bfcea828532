"""A timer that steps by 1,024 ns, as before Hopper, against this GPU's own.

HLOPROF_COARSE_WHEEL names a build whose stamps drop the timer's low bits:
maturin build --release --features hloprof-runtime-shim/coarse-timer
"""

import os
import zipfile

import numpy as np
import pytest

from common import SAMPLES
from gpu.figures import AtLeast, AtMost
from gpu.recordings import profile_by, python

WHEEL = os.environ.get("HLOPROF_COARSE_WHEEL")
pytestmark = [pytest.mark.gpu, pytest.mark.skipif(not WHEEL, reason="set HLOPROF_COARSE_WHEEL")]
STEPS, LEAST_US, SAME_US, SAME_SHARE = 200, 3, 0.2, 0.05


@pytest.fixture
def coarse(tmp_path):
    with zipfile.ZipFile(WHEEL) as wheel:
        wheel.extractall(tmp_path / "coarse")
    return {"PYTHONPATH": str(tmp_path / "coarse")}


def replayed(folder, name, steps, **env):
    options = ["--mode=stamp", f"--iterations={steps}"]
    return profile_by(folder / "p", "replay", SAMPLES / f"dumps/{name}.hlo", *options, **env)


@pytest.mark.timed
@pytest.mark.parametrize("name", ["gpt2_forward", "sampling", "convnet"])
def test_means_see_below_the_step(name, coarse, tmp_path, figures):
    fine, masked = (replayed(tmp_path, name, STEPS, **env) for env in ({}, coarse))
    assert not any("timer" in it for it in masked.warnings)
    rows = [(it, masked[it["name"]]) for it in fine.rows() if it["time_us"] and not it["fusion"]]
    true, found, error = np.transpose(
        [(a["time_us"], b["time_us"], b["error_us"]) for a, b in rows]
    )
    apart, is_long = np.abs(found - true), true > LEAST_US
    of_allowed = (apart / np.maximum(SAME_US, SAME_SHARE * true))[is_long]
    figures(
        "coarse_timer",
        name,
        long=int(is_long.sum()),
        of_allowed=AtMost(of_allowed.max(), 1),
        ops=len(rows),
        median_us=np.median(apart),
        error_us=np.median(error),
        covered=AtLeast(np.mean(apart <= error), 0.95),
    )


@pytest.mark.timed
def test_a_short_profile_and_the_doctor_ask_for_more_steps(coarse, tmp_path):
    warnings = replayed(tmp_path, "gpt2_forward", 10, **coarse).warnings
    assert any("steps by 1.02 µs" in it and "Record 100 steps" in it for it in warnings)
    said = python("-m", "hloprof", "doctor", **coarse).stdout
    assert "warn  timer step    1024 ns" in said and "Record 100 steps" in said

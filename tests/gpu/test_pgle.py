"""XLA schedules by the costs that hloprof exports."""

import re

import pytest

from common import SAMPLES
from gpu.recordings import profile_by, python

pytestmark = pytest.mark.gpu


@pytest.mark.parametrize("sample", ["scan_rnn", "gpt2"])
def test_xla_finds_a_cost_for_each_op(sample, tmp_path):
    script, costs = SAMPLES / f"{sample}.py", tmp_path / "costs"
    # The fingerprint covers what the autotuner chose.
    tuned = f"--xla_gpu_per_fusion_autotune_cache_dir={tmp_path}"
    profile = profile_by(tmp_path / "p", "run", "--mode=stamp", script, XLA_FLAGS=tuned)
    profile.export(f"{costs}/", "pgle")
    # The strict checker fails a compile if any op lacks a cost.
    ran = python(
        script,
        XLA_FLAGS=f"{tuned} --xla_gpu_pgle_profile_file_or_directory_path={costs} "
        "--xla_gpu_pgle_accuracy_checker=PGLE_STRICTNESS_LEVEL_ERROR",
        TF_CPP_MIN_LOG_LEVEL="0",
        TF_CPP_VMODULE="profile_guided_latency_estimator=10",
    )
    ours = set(re.findall(r'name: "(.*)"', "".join(it.read_text() for it in costs.iterdir())))
    used = set(re.findall(r"PGLE found cost for: (\S+)", ran.stderr))
    # XLA adds some copies after it has scheduled.
    assert used and all(name.startswith("copy.") for name in ours - used)

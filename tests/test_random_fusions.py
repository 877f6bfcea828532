"""Seeded random fusions give the same values once they are split or probed."""

import random
import re

import jax
import numpy as np
import pytest

import hloprof
from random_fusions import SIDE, random_fusion

NOISY = "its copies ran|takes a different time"


@pytest.mark.parametrize("seed", range(60))
@pytest.mark.sampled(6)
def test_a_split_fusion_computes_the_same(seed, stub_of_text):
    count, text = random_fusion(random.Random(seed))
    arguments = np.random.default_rng(seed).standard_normal((count, SIDE, SIDE), np.float32)
    function = stub_of_text(text, arguments[0])
    expected = function(*arguments)
    found, profile = hloprof.measure(function, "split", iterations=1, warmup=1)(*arguments)
    np.testing.assert_allclose(found, expected, atol=1e-5 * np.abs(expected).max())
    fused = [row["alone_us"] for row in profile.rows() if row["fusion"] == "y"]
    assert len(fused) > 2 and None not in fused


@pytest.mark.parametrize("seed", range(60))
@pytest.mark.sampled(8)
def test_a_probed_fusion_computes_the_same_and_is_divided(seed, stub_of_text):
    is_for_gpu = jax.default_backend() == "gpu"
    count, text = random_fusion(random.Random(seed), is_for_probes=True, is_for_gpu=is_for_gpu)
    arguments = np.random.default_rng(seed).standard_normal((count, SIDE, SIDE), np.float32)
    function = stub_of_text(text, arguments[0])
    expected = function(*arguments)
    found, profile = hloprof.measure(function, iterations=1, warmup=1, budget=10_000)(*arguments)
    np.testing.assert_array_equal(found, expected)
    assert not any("would not compile" in (row["note"] or "") for row in profile.rows())
    for kernel in (profile["y"], profile["x0"]):
        is_measured = [part["is_measured"] for part in kernel["traffic"] if part["kind"] == "store"]
        assert (is_measured and all(is_measured)) or re.search(NOISY, kernel["note"])

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import awkward
import hloprof
from workloads import WORKLOADS


def split(function, *arguments):
    result, profile = hloprof.measure(function, "split", iterations=2, warmup=1)(*arguments)
    assert all("without donation" in warning for warning in profile.warnings)
    fused = [row for row in profile.rows() if row["fusion"]]
    assert any(row["alone_us"] for row in fused)
    assert all(row["alone_us"] is not None or row["note"] for row in fused)
    return result, profile


def assert_close(found, expected, tolerance):
    for a, b in zip(jax.tree.leaves(found), jax.tree.leaves(expected), strict=True):
        a, b = np.asarray(a, np.float64), np.asarray(b, np.float64)
        assert np.abs(a - b).max() <= tolerance * np.abs(b).max()


@pytest.mark.parametrize("name", ["gpt2_forward", "scan_rnn", "sampling"])
@pytest.mark.sampled(4)
def test_results_are_within_rounding(name):
    function, arguments = WORKLOADS[name]()
    if name == "sampling" and jax.default_backend() == "cpu":  # Its sort is slow there.
        arguments = arguments[0], arguments[1][:4]
    assert_close(split(function, *arguments)[0], jax.jit(function)(*arguments), 2e-3)


@pytest.mark.timed
def test_the_expensive_fused_op_is_the_slowest_alone_and_its_fusion_keeps_a_time():
    function, arguments = WORKLOADS["planted"]()
    _, profile = split(function, *(argument[:512] for argument in arguments))
    fusion, slowest, *_ = profile.rows()
    assert (slowest["opcode"], slowest["fusion"]) == ("tan", fusion["name"])
    assert (slowest["time_us"], slowest["share"]) == (None, None)
    assert fusion["time_us"] > 0


@pytest.mark.parametrize(("case", "expected"), awkward.ALIASING)
def test_no_piece_writes_over_live_data(case, expected, stub_of_case):
    result, _ = split(stub_of_case(case, expected), jnp.array(awkward.X))
    jax.tree.map(np.testing.assert_array_equal, result, expected)


@pytest.mark.sampled(2)
@pytest.mark.parametrize("function", awkward.PROGRAMS)
def test_awkward_programs_keep_their_results(function):
    x = awkward.INPUT
    result, _ = split(jax.jit(function, donate_argnums=0), jnp.array(x))
    assert_close(result, jax.jit(function)(x), 1e-4)


@pytest.mark.skipif(jax.default_backend() == "cpu", reason="only a GPU has a pool of memory")
def test_a_split_that_would_not_fit_gives_way_to_stamps():
    def all_pairs(x, y):
        return jnp.abs(x[:, None] - y).sum(1)

    x, y = jnp.ones(1 << 24), jnp.zeros(4096)
    result, profile = hloprof.measure(all_pairs, "split", iterations=1, warmup=1)(x, y)
    assert result[0] == 4096
    (warning,) = profile.warnings
    assert "was profiled in stamp mode" in warning
    assert "Select fewer ops" in warning

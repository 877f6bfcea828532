from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import hloprof
from workloads import WORKLOADS

CASES = Path(__file__).parent.parent / "instrument" / "tests" / "cases"
X = np.arange(1, 9, dtype=np.float32)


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
def test_results_are_within_rounding(name):
    function, arguments = WORKLOADS[name]()
    assert_close(split(function, *arguments)[0], jax.jit(function)(*arguments), 2e-3)


def test_the_dear_fused_op_is_the_dearest_alone_and_its_fusion_keeps_a_time():
    function, arguments = WORKLOADS["planted"]()
    _, profile = split(function, *(argument[:512] for argument in arguments))
    fusion, dearest, *_ = profile.rows()
    assert (dearest["opcode"], dearest["fusion"]) == ("tan", fusion["name"])
    assert (dearest["time_us"], dearest["share"]) == (None, None)
    assert fusion["time_us"] > 0


@pytest.mark.parametrize(
    ("case", "expected"),
    [
        ("loop_multi_output", (-X, 2 * X)),
        ("donated_multi_output", (-X, 2 * X)),
        ("donated_in_place", X * [1, 1, -1, -1, 1, 1, 1, 1]),
        ("donated_update_inside", np.float32([0, 0, -3, -3, 0, 0, 0, 0])),
    ],
)
def test_no_piece_writes_over_live_data(case, expected, compile_stub_as):
    donates = case.startswith("donated")
    if donates and jax.__version_info__ < (0, 11):
        pytest.skip("JAX 0.10 loses donation in a rewrite")
    compile_stub_as((CASES / f"{case}.hlo").read_text())

    def stub(x):
        return jax.tree.map(lambda _: x + 1, expected)

    result, _ = split(jax.jit(stub, donate_argnums=0 if donates else ()), jnp.array(X))
    jax.tree.map(np.testing.assert_array_equal, result, expected)


def carried_state(x):
    def step(i, state):
        a, b, log = state
        return a + b, a - b * 0.5, log.at[i].add(a.reshape(8, -1).sum(0))

    return jax.lax.fori_loop(0, 6, step, (x, x[::-1], jnp.ones((6, x.size // 8))))


def stacked(x):
    return jax.lax.scan(
        lambda c, row: (c * 0.5 + row, (c + 1).reshape(8, -1)), x[:512], x.reshape(-1, 512)
    )


def scattered(x):
    return (x * 2).at[jnp.arange(0, x.size, 3)].add(x[::3] + 1).at[5:9].set(0) + x


def best(x):
    rows = jnp.cos(x).reshape(64, -1)
    return jnp.argmax(rows * 2, 1), jnp.pad(rows.T + 1, 2), jnp.cumsum(rows, 1)


def long_rows(x):
    return jax.nn.softmax(x.reshape(2, -1) * 2)


def packed(x):
    return (x * 3).astype(jnp.int4).astype(jnp.float32) + 1, jnp.abs(jnp.exp(1j * jnp.sort(x)) + 2)


@pytest.mark.parametrize("function", [carried_state, stacked, scattered, best, long_rows, packed])
def test_awkward_programs_keep_their_results(function):
    x = np.random.default_rng(0).uniform(-2, 2, 65536).astype(np.float32)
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

"""A kernel's launch, loads and stores, and a chosen op's unhidden cost, as users get them."""

import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import hloprof
from common import SAMPLES, faults

X = np.random.default_rng(0).standard_normal((1024, 1024), np.float32)
NOISY = "its copies ran|takes a different time"
ROWS = np.arange(1024)[::-1] // 3
KERNELS = {
    "sum": lambda x, y: x * y + 1,
    "fill": lambda x, _: jnp.full_like(x, 3),
    "strided": lambda x, y: x[:, ::2] * y[:, :512],
    "padded": lambda x, y: jnp.pad(x, 1) + jnp.pad(y, ((2, 0), (0, 2))),
    "joined": lambda x, y: jnp.concatenate([x, -y]),
    "updated": lambda x, y: jax.lax.dynamic_update_slice(x, y[:64] * 2, (y[0, 0].astype(int), 0)),
    "scattered": lambda x, y: x.at[ROWS].max(y),
    "counted": lambda x, _: jnp.zeros(9).at[(x[:1023, :257] > 0).astype(jnp.uint8)].add(1),
    "reduced": lambda x, y: jnp.maximum(x, y).argmax(1),
}


@pytest.mark.timed
@pytest.mark.parametrize("name", KERNELS)
def test_each_kind_of_kernel_is_divided_and_keeps_its_result(name):
    function = jax.jit(KERNELS[name])
    result, profile = hloprof.measure(function, iterations=3, warmup=1, budget=10_000)(X, X.T)
    np.testing.assert_array_equal(result, function(X, X.T))
    assert faults(profile) == []
    kernels = [row for row in profile.rows() if row["traffic"] and row["time_us"]]
    assert kernels
    for kernel in kernels:
        stores = [part for part in kernel["traffic"] if part["kind"] == "store"]
        if kernel["launch_us"] is None and re.search(NOISY, kernel["note"]):
            continue
        assert (
            kernel["launch_us"] is not None
            and stores
            and all(part["is_measured"] for part in stores)
        )


@pytest.mark.gpu
@pytest.mark.timed
def test_a_large_operand_costs_more_than_a_small_one_and_has_its_name():
    def step(large, small):
        return large * small[:, None, None]

    large = jnp.asarray(np.tile(X, (16, 1, 1)))
    profile = hloprof.measure(step, budget=10_000)(large, X[0, :16])[1]
    arrays = {line["name"]: line["time_us"] for line in profile.rows(by="array")}
    assert arrays["large"] > 5 * arrays["small"] >= 0


def test_add_3_3_has_an_unhidden_cost_and_the_other_ops_have_none(cli, tmp_path):
    dump = SAMPLES / "dumps/flax_gpt2.jax-0.6.2.hlo"
    table = cli("replay", dump, "--op=add.3.3", "-o", "p").stdout
    rows = hloprof.load(tmp_path / "p").rows()
    (add,) = [row for row in rows if row["unhidden_us"] is not None]
    assert add["name"] == "add.3.3" and add["unhidden_us"] > 0 and "unhidden ns" in table

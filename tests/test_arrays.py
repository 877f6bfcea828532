"""Each array is followed from the op that makes it to the kernels that load it."""

import csv
import io
import json

import jax
import jax.numpy as jnp
import pytest

import hloprof

SIZE = 128 * 128 * 4
UNDONATED_CACHE = """
import jax, jax.numpy as jnp

@jax.jit
def decode(kc, vc, new, at):
    return kc.at[at].set(new), vc.at[at].set(new)

for at in range(4):
    jax.block_until_ready(decode(jnp.ones((64, 512)), jnp.ones((64, 512)), jnp.ones(512), at))
"""


def layers(params, x):
    for layer in params["h"]:
        x = jnp.tanh(x @ layer["w1"]) @ layer["w2"]
    return x


def measured(mode):
    x = jnp.ones((128, 128))
    params = {"h": [{"w1": x + 1, "w2": x + 2} for _ in range(3)]}
    return hloprof.measure(layers, mode, iterations=2)(params, x)[1]


@pytest.mark.parametrize("mode", ["stamp", "split", "probe"])
def test_a_kernels_traffic_adds_up_to_its_bytes(mode):
    kernels = [row for row in measured(mode).rows() if row["bytes"]]
    assert len(kernels) >= 6
    assert all(sum(it["bytes"] for it in row["traffic"]) == row["bytes"] for row in kernels)
    made = {row["name"] for row in kernels}
    uses = [it for row in kernels for it in row["traffic"]]
    assert all(it["is_argument"] or it["array"] in made for it in uses)
    assert "params['h'][2]['w1']" in {it["array"] for it in uses}


def test_like_layers_are_one_line_and_what_was_not_measured_is_null():
    profile = measured("stamp")
    lines = {line["name"]: line for line in profile.rows(by="array")}
    for name in ("params['h'][*]['w1']", "params['h'][*]['w2']"):
        figures = [lines[name][key] for key in ("count", "shape", "bytes", "loads", "stores")]
        assert figures == [3, "f32[128,128]", 3 * SIZE, 3, 0]
    assert {line["time_us"] for line in lines.values()} == {None}
    assert any("jnp.tanh" in (line["code"] or "") and line["count"] > 1 for line in lines.values())
    pytest.importorskip("pandas")
    frame = profile.to_pandas(by="array")
    assert list(frame.name) == list(lines) and frame.estimated_us.dtype == "float64"


def test_a_loop_loads_an_argument_in_each_trip():
    def loop(weights, x):
        return jax.lax.fori_loop(0, 5, lambda _, x: jnp.tanh(x @ weights), x)

    x = jnp.ones((128, 128))
    _, profile = hloprof.measure(loop, "stamp", iterations=2)(x + 1, x)
    (line,) = profile.rows(by="array", filter="weights")
    assert (line["name"], line["loads"], line["bytes"]) == ("weights", 5, 5 * SIZE)


def test_a_copy_of_an_argument_is_found_by_that_name(cli):
    assert cli("run", "--mode=stamp", "-o", "p", "job.py", script=UNDONATED_CACHE).returncode == 0
    report = ("report", "p", "--module=decode", "--filter=kc")
    (copy,) = (row for row in json.loads(cli(*report, "--format=json").stdout) if not row["fusion"])
    assert [it["array"] for it in copy["traffic"]] == ["kc", copy["name"]]
    assert "copy of kc" in cli(*report).stdout
    lines = csv.DictReader(io.StringIO(cli(*report, "--by=array", "--format=csv").stdout))
    assert {(it["name"], it["made_from"]) for it in lines} == {("kc", ""), (copy["name"], "kc")}


def test_a_replayed_kernel_loads_the_arrays_of_its_dump(cli, tmp_path):
    profile = measured("stamp")
    (tmp_path / "dump.hlo").write_text(profile.hlo())
    (last,) = profile.rows(filter="[2]['w2']", top=1)[:1]
    assert (
        cli("replay", "dump.hlo", "--mode=stamp", "--op", last["name"], "-o", "p").returncode == 0
    )
    assert hloprof.load(tmp_path / "p")[last["name"]]["traffic"] == last["traffic"]

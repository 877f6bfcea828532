"""Several devices and several processes, on XLA:CPU."""

import textwrap
from pathlib import Path

import pytest

import hloprof
from processes import run_two

ON_CPU = {"JAX_PLATFORMS": "cpu"}
COLLECTIVES = {"all-reduce", "all-gather", "all-to-all", "reduce-scatter", "collective-permute"}
EXCHANGE = """
    import jax.numpy as jnp, numpy as np
    from jax import lax
    from jax.sharding import Mesh, NamedSharding, PartitionSpec as P
    mesh = Mesh(np.array(jax.devices()), "d")

    @jax.jit
    @jax.shard_map(mesh=mesh, in_specs=P("d"), out_specs=P("d"), check_vma=False)
    def exchange(x):
        trips = jnp.where(lax.axis_index("d") == 2, 200, 1)
        x = lax.fori_loop(0, trips, lambda _, x: jnp.tanh(x), x)
        x = lax.all_to_all(jnp.sin(x) * whole[:64], "d", 1, 1, tiled=True) + lax.psum(x * 2, "d")
        x = lax.ppermute(jnp.cos(x), "d", [(n, (n + 1) % 4) for n in range(4)])
        return lax.psum_scatter(lax.all_gather(x, "d", tiled=True) / 4, "d", tiled=True)

    whole = np.linspace(0, 1, 256 * 256, dtype=np.float32).reshape(256, 256)
    x = jax.make_array_from_callback(whole.shape, NamedSharding(mesh, P("d")), whole.__getitem__)
    for _ in range(12):
        x = exchange(x).block_until_ready()
    print("sum", [f"{np.asarray(shard.data).sum():.5g}" for shard in x.addressable_shards])
"""
FOUR_DEVICES = "    import jax; jax.config.update('jax_num_cpu_devices', 4)" + EXCHANGE
JOIN = f"""
    import os, sys, jax
    sys.path.append({str(Path(__file__).parent)!r})
    number = __import__("processes").join()
"""
ONE_OF_TWO_PROCESSES = f"""{JOIN}
    jax.config.update("jax_num_cpu_devices", 2)
    with open(f"ids{{number}}", "w") as file:
        print(*[f"cpu:{{device.id}}" for device in jax.local_devices()], file=file)
    {EXCHANGE}
"""
ONE_DIES = f"""{JOIN}
    import jax.numpy as jnp, numpy as np
    mesh = jax.sharding.Mesh(np.array(jax.devices()), "d")
    x = jax.jit(lambda: jnp.ones((256, 256)), out_shardings=jax.NamedSharding(mesh, jax.P("d")))()
    step = jax.jit(lambda x: jnp.tanh(x) / jnp.sin(x).sum())
    try:
        for call in range(1, 12):
            if (number, call) == (1, int(sys.argv[1])):
                os._exit(9)
            x = step(x).block_until_ready()
    except Exception:
        print("the job saw its peer die", flush=True)
        __import__("atexit").register(os._exit, 3)  # JAX's own exit waits for the peer.
"""
ONE_STALLS = f"""{JOIN}
    import pathlib, time, jax.numpy as jnp, numpy as np
    from hloprof._host import Host
    wait = Host.wait
    Host.wait = lambda host, results, limit: wait(host, results, limit and min(limit, 0.5))
    mesh = jax.sharding.Mesh(np.array(jax.devices()), "d")
    x = jax.jit(lambda: jnp.ones((512, 512)), out_shardings=jax.NamedSharding(mesh, jax.P("d")))()
    step, went_on = jax.jit(lambda x: jnp.tanh(x @ x) / jnp.sin(x).sum()), pathlib.Path("went_on")
    x = step(x).block_until_ready()
    while number == 1 and not went_on.exists():
        time.sleep(0.05)
    x = step(x)
    went_on.touch()
"""


def check_exchange(profile, devices, calls):
    rows = [row for row in profile.rows() if row["module"] == "jit_exchange"]
    for device in devices:
        found = [row for row in rows if row["device"] == device and row["opcode"] in COLLECTIVES]
        assert {row["opcode"] for row in found} == COLLECTIVES
        assert {row["count"] for row in found} == {calls}
    loops = [row for row in rows if row["opcode"] in ("while", "call") and row["count"]]
    assert [row["device"] for row in loops] == devices
    assert {row["slowest_device"] for row in loops} == {devices[2]}
    table = profile.table()
    assert table.count("jit_exchange on") == 1
    assert all(f"{device} " in table for device in devices)
    assert profile.table(all=True).count("jit_exchange on") == 4


@pytest.mark.parametrize(
    ("options", "calls"),
    [
        (["--mode=probe", "--skip=2", "--steps=8"], 8),
        (["--mode=stamp"], 12),
        (["--mode=split"], 12),
    ],
)
@pytest.mark.sampled(3)
def test_four_devices_with_collectives(cli, python, tmp_path, options, calls):
    expected = python(FOUR_DEVICES, env=ON_CPU).stdout
    ran = cli("run", *options, "-o", "p", "job.py", env=ON_CPU)
    assert expected and ran.stdout.startswith(expected), ran.stderr
    profile = hloprof.load(tmp_path / "p")
    check_exchange(profile, [f"cpu:{number}" for number in range(4)], calls)
    assert profile.warnings == []
    assert all(line.startswith("hloprof: compiling") for line in ran.stderr.splitlines())
    assert any(row["self_us"] is not None for row in profile.rows()) == ("--mode=probe" in options)


@pytest.mark.parametrize("way", ["run", "variable"])
@pytest.mark.sampled(2)
def test_two_processes_each_write_a_file_and_merge_joins_them(cli, tmp_path, environment, way):
    (tmp_path / "job.py").write_text(textwrap.dedent(ONE_OF_TWO_PROCESSES))
    command, env = ["-m", "hloprof", "run", "-o", "job.hloprof", "job.py"], environment | ON_CPU
    if way == "variable":
        command, env = ["job.py"], env | {"HLOPROF": "probe", "HLOPROF_OPTIONS": "-o job.hloprof"}
    statuses, outputs = run_two(command, tmp_path, env)
    assert statuses == [0, 0], outputs

    ids = [(tmp_path / f"ids{number}").read_text().split() for number in "01"]
    parts = [hloprof.load(tmp_path / f"job.{number}.hloprof") for number in "01"]
    assert [[device["device"] for device in part.devices] for part in parts] == ids
    assert cli("merge", "job.1.hloprof", "job.0.hloprof", "-o", "all").returncode == 0
    merged = hloprof.load(tmp_path / "all")
    check_exchange(merged, ids[0] + ids[1], 12)
    assert [device["process"] for device in merged.devices] == [0, 0, 1, 1]
    assert len(merged.rows()) == sum(len(part.rows()) for part in parts)
    assert merged.warnings == []
    probed = [row for row in merged.rows() if "on generated operands" in (row["note"] or "")]
    assert {row["device"] for row in probed} == set(ids[0] + ids[1])
    sines = [row for row in merged.rows() if row["opcode"] == "sine"]
    assert sines and all(row["self_us"] is not None for row in sines)


@pytest.mark.sampled(2)
@pytest.mark.parametrize("call", [2, 3])
def test_a_process_does_not_hang_when_the_other_dies_around_its_probes(tmp_path, environment, call):
    (tmp_path / "job.py").write_text(textwrap.dedent(ONE_DIES))
    command = ["-m", "hloprof", "run", "-o", "job.hloprof", "job.py", call]
    statuses, outputs = run_two(command, tmp_path, environment | ON_CPU, timeout=100)
    assert statuses == [3, 9] and "the job saw its peer die" in outputs[0], outputs
    assert "jit__lambda" in hloprof.load(tmp_path / "job.0.hloprof").table()


def test_a_process_goes_on_while_its_step_waits_for_the_other_and_probes_at_the_end(
    tmp_path, environment
):
    (tmp_path / "job.py").write_text(textwrap.dedent(ONE_STALLS))
    command = ["-m", "hloprof", "run", "-o", "job.hloprof", "job.py"]
    statuses, outputs = run_two(command, tmp_path, environment | ON_CPU, timeout=100)
    assert statuses == [0, 0], outputs
    assert any(row["self_us"] for row in hloprof.load(tmp_path / "job.0.hloprof").rows())

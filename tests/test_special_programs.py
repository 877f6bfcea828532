"""Runs the programs that XLA treats specially: results stay, and each plain op has a row."""

import re
import sys

import jax
import numpy as np
import pytest
from jax.sharding import Mesh

import hloprof
import processes
from common import SAMPLES, faults
from gpu_programs import AXIS, PROGRAMS
from schedules import schedule

MODES = ["stamp", "probe", "split"]
ON_ANY_DEVICE = ["checkpointed", "offloaded_state"]
OF_SEVERAL = [name for name in PROGRAMS if re.search("collectives|shards|flax", name)]
CALLS = 7
# Two ranks on one GPU spin while they wait for each other, which stalls every test beside them.
LONG = pytest.mark.bench(needs_gpu=True)
RAGGED_THROUGH_NCCL = "--xla_gpu_allow_ragged_all_to_all_nccl_send_recv_fallback"


def arguments_of(compiled):
    def made(info, form):
        values = np.abs(np.sin(np.arange(np.prod(info.shape), dtype=np.float32))) / 16
        whole = values.reshape(info.shape).astype(info.dtype)
        on_device = form.sharding.with_memory_kind("device")
        return jax.device_put(
            jax.make_array_from_callback(info.shape, on_device, whole.__getitem__), form
        )

    return jax.tree.map(made, compiled.args_info[0], compiled.input_formats[0])


def check_against_plain(name, mode):
    lowered = PROGRAMS[name](Mesh(np.array(jax.devices()), AXIS))
    compiled = lowered.compile()
    expected, calls = (
        compiled(*arguments_of(compiled)),
        [arguments_of(compiled) for _ in range(CALLS)],
    )
    with hloprof.trace(mode, budget=40) as profile:
        results = [jax.block_until_ready(compiled(*arguments)) for arguments in calls]
    assert [it for it in faults(profile) if "JAX 0.10" not in it] == []
    for result in results:
        for found, plain in zip(*map(jax.tree.leaves, (result, expected)), strict=True):
            assert (found.format, found.sharding.memory_kind) == (
                plain.format,
                plain.sharding.memory_kind,
            )
            found, plain = (np.float32(it.addressable_shards[0].data) for it in (found, plain))
            np.testing.assert_allclose(found, plain, atol=np.abs(plain).max() / 50 + 1e-3)
    rows = {row["name"]: row for row in profile.rows()}
    text = compiled.as_text()
    never_run = re.findall(r"condition=%([\w.-]+).*known_trip_count", text)
    ops = [op for name, ops in schedule(text).items() if name not in never_run for op, _ in ops]
    assert ops and [rows[op] for op in ops if not rows[op]["count"]] == []
    return rows


@pytest.mark.parametrize(
    "name",
    [pytest.param(name, marks=LONG if "flax" in name else pytest.mark.gpu) for name in OF_SEVERAL],
)
def test_in_two_processes_with_nccl(name, tmp_path, environment):
    env = environment | {"XLA_FLAGS": RAGGED_THROUGH_NCCL}
    statuses, outputs = processes.run_two([__file__, name], tmp_path, env, timeout=200)
    print(*outputs)
    assert statuses == [0, 0]


@LONG
def test_run_probes_the_flax_sample_in_two_processes(tmp_path, environment):
    job = ["-m", "hloprof", "run", "-o", "p.hloprof", SAMPLES / "flax_parallel.py", "data"]
    statuses, outputs = processes.run_two([*job, "--steps=8"], tmp_path, environment)
    print(outputs[0])
    assert statuses == [0, 0]
    profile = hloprof.load(tmp_path / "p.0.hloprof")
    rows = profile.rows(modules="jit_train_step")
    assert faults(profile) == [] and any(row["self_us"] for row in rows)
    sums = [row for row in rows if row["opcode"].startswith("all-reduce")]
    assert sums and all(row["count"] and "wait for the host" in row["note"] for row in sums)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize(
    "name",
    [
        pytest.param(name, marks=() if name in ON_ANY_DEVICE else pytest.mark.gpu)
        for name in PROGRAMS
        if name not in OF_SEVERAL
    ],
)
def test_on_one_device(name, mode):
    rows = check_against_plain(name, mode)
    assert any(".remat" in op for op in rows) == (name == "rematerialized")


@pytest.mark.gpu
def test_run_gives_each_rematerialized_kernel_a_row(cli, tmp_path):
    script = """
        import functools, jax, jax.numpy as jnp
        def loss(weights, x):
            return functools.reduce(lambda x, w: jax.nn.gelu(x @ w), weights, x).sum()
        step = jax.jit(jax.grad(loss), compiler_options={"xla_gpu_memory_limit_slop_factor": 1})
        arguments = [jnp.eye(1024)] * 12, jnp.ones((32768, 1024))
        for _ in range(10):
            step(*arguments)
        open("plain.hlo", "w").write(step.lower(*arguments).compile().as_text())
    """
    assert cli("run", "-o", "p", "job.py", script=script).returncode == 0
    profile, plain = hloprof.load(tmp_path / "p"), schedule((tmp_path / "plain.hlo").read_text())
    kernels = [op for ops in plain.values() for op, _ in ops if ".remat" in op]
    print(len(kernels), "rematerialized kernels")
    assert faults(profile) == []
    assert kernels and all(profile[op]["time_us"] > 1 for op in kernels)


if __name__ == "__main__":
    processes.join()
    for mode in MODES:
        rows = check_against_plain(sys.argv[1], mode).values()
        assert any(re.match("all-|collective-", row["opcode"]) for row in rows)
        assert any("probed apart" in (row["note"] or "") for row in rows) == (mode == "probe")

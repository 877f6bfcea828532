"""Finding HIP, and whole profiles by the ROCm clock, with the test double under XLA:CPU."""

import shutil
from collections import defaultdict
from types import SimpleNamespace

import pytest

import hip_substitutes
import hloprof
from hloprof._jax_private import compiling
from test_rocm_tools import OPEN

JOB = """
import jax, jax.numpy as jnp
step = jax.jit(lambda x: jnp.tan(x * 1e9) + 1)
for device in jax.devices():
    x = jax.device_put(jnp.linspace(0, 1, 4096), device)
    print([float(step(x)[5]) for _ in range(8)][-1])
"""
TWO_GPUS = {"JAX_NUM_CPU_DEVICES": "2", "HIP_VISIBLE_DEVICES": "1,0"}


@pytest.fixture(scope="module")
def double(tmp_path_factory):
    return hip_substitutes.double(tmp_path_factory.mktemp("hip"))


@pytest.fixture
def error_of_opening(interpreter):
    def run(*loaded, named=""):
        ran = interpreter("-c", OPEN, *loaded, env={"HLOPROF_HIP_LIBRARY": str(named)})
        assert ran.returncode == 0, ran.stderr
        return ran.stdout

    return run


def test_hip_is_never_started_before_xla_has(error_of_opening):
    assert "has not loaded libamdhip64. Start XLA's ROCm back end" in error_of_opening()


def test_a_named_library_must_be_hip(error_of_opening, tmp_path):
    assert "No such file" in error_of_opening(named=tmp_path / "missing.so")
    assert "libm.so.6 lacks hipInit" in error_of_opening(named="libm.so.6")


def test_of_two_copies_of_hip_the_user_chooses(error_of_opening, double, tmp_path):
    one, other = double["AS_ROCM"], shutil.copy(double["AS_ROCM"], tmp_path / "libamdhip64-1f.so")
    assert f"loaded {one} and {other}. Set HLOPROF_HIP_LIBRARY" in error_of_opening(one, other)
    assert error_of_opening(one, other, named=other) == ""
    assert "is not a copy that this process uses" in error_of_opening(one, named=other)


def test_a_build_for_rocm_tunes_alone_and_asks_for_no_graphs(monkeypatch):
    backend = SimpleNamespace(
        platform="gpu", platform_version="PJRT C API\nrocm 7.1.0", process_index=lambda: 0
    )
    arguments = {
        "backend": backend,
        "executable_devices": [SimpleNamespace(process_index=index) for index in (0, 1)],
        "compile_options": SimpleNamespace(env_option_overrides=[]),
    }
    monkeypatch.setattr(compiling, "name_of", str)
    monkeypatch.setattr(
        compiling.compiler, "backend_compile_and_load", lambda *it: it[3].env_option_overrides
    )
    request = compiling.CompileRequest(defaultdict(list, arguments))
    assert request.platform == "rocm"
    assert request.bypassing_the_cache() == [("xla_gpu_shard_autotuning", False)]


def test_a_rocm_back_end_gets_the_rocm_handler(python):
    ran = python("""
        from jaxlib import xla_client
        from hloprof import _hook
        # As JAX's ROCm plugin does.
        xla_client.register_custom_call_handler("ROCM", lambda name, *_: print(name))
        _hook._register("rocm")
    """)
    assert ran.stdout.split()[-2:] == ["hloprof_stamp_on_stream", "hloprof_stamp"], ran.stderr


@pytest.mark.parametrize(
    ("mode", "field"), [("stamp", "time_us"), ("probe", "self_us"), ("split", "alone_us")]
)
@pytest.mark.sampled(2)
def test_each_mode_profiles_two_gpus_of_different_rates(cli, double, tmp_path, mode, field):
    options = [f"--mode={mode}", "--module=*lambda*", "-o", "out", "job.py"]
    ran = cli("run", *options, script=JOB, env=double | TWO_GPUS)
    assert ran.returncode == 0, ran.stderr
    profile = hloprof.load(tmp_path / "out")
    assert not profile.warnings
    devices = [(device["model"], device["pci_bus_id"]) for device in profile.devices]
    assert devices == [
        ("Double MI300 (gfx942)", "0000:c1:00.0"),
        ("Double MI250 (gfx90a)", "0000:c0:00.0"),
    ]
    kernels = [row for row in profile.rows() if row["opcode"] == "fusion"]
    assert [row["count"] for row in kernels] == [8, 8]
    assert all(row["time_us"] > 0 and "outside a GPU graph" in row["note"] for row in kernels)
    assert len({row["device"] for row in profile.rows() if row[field] is not None}) == 2


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ("visible=5", "no stamp kernel for this GPU, a gfx1999"),
        ("fault=stopped", "clock does not advance"),
        # The calibration's launches pass, and the stamps' then fail.
        ("failing=hipModuleLaunchKernel calls_until_failure=264", "launch the stamp kernel"),
    ],
)
@pytest.mark.sampled(4)
def test_a_gpu_that_cannot_be_timed_leaves_the_program_whole(cli, python, double, settings, cause):
    plain = python(JOB)
    ran = cli("run", "--mode=stamp", "job.py", env=double | {"HIP_DOUBLE": settings})
    assert (ran.returncode, ran.stdout) == (1, plain.stdout)
    assert cause in ran.stderr

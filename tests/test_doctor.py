import os
import re
import shlex
import sys

import pytest

import hip_substitutes
from hloprof import HloprofError, _native

MODES = ["stamp mode", "probe mode", "split mode"]
EVERY_CHECK = ["JAX", "back end", "timer step", "stamp", "order", "known length", *MODES]
FAST_CLOCK = """
#define _GNU_SOURCE
#include <dlfcn.h>
#include <time.h>
int clock_gettime(clockid_t id, struct timespec *now) {
  static __typeof__(clock_gettime) *real;
  int status = (real ?: (real = dlsym(RTLD_NEXT, "clock_gettime")))(id, now);
  long nanos = now->tv_sec * 1000000000 + now->tv_nsec;
  if (id == CLOCK_REALTIME) nanos += nanos / 20;
  return now->tv_sec = nanos / 1000000000, now->tv_nsec = nanos % 1000000000, status;
}
"""


@pytest.fixture(scope="module")
def double(tmp_path_factory):
    return hip_substitutes.double(tmp_path_factory.mktemp("hip"))


@pytest.fixture
def doctor_after(cli, tmp_path, environment):
    """Runs some code first, in each of its processes."""

    def run(code, env=None):
        (tmp_path / "sitecustomize.py").write_text(code)
        path = os.pathsep.join(filter(None, [str(tmp_path), environment.get("PYTHONPATH")]))
        return cli("doctor", env={"PYTHONPATH": path} | (env or {}))

    return run


def pretend_installed(folder, name, version):
    (folder / f"{name}-{version}.dist-info").mkdir()
    (folder / f"{name}-{version}.dist-info/METADATA").write_text(
        f"Name: {name}\nVersion: {version}\n"
    )


@pytest.fixture
def nvidia_smi(tmp_path, monkeypatch, environment):
    """Puts a stand-in first on the path. It fails on a field that it was not given."""
    environment["PATH"] = f"{tmp_path}:{os.environ['PATH']}"
    monkeypatch.setenv("PATH", environment["PATH"])

    def install(driver, cards=None):
        answers = {"driver_version": driver and [driver] * len(cards or [0]), "compute_cap": cards}
        cases = "".join(
            f"--query-gpu={field}) printf '%s\\n' {shlex.join(lines)};;\n"
            for field, lines in answers.items()
            if lines
        )
        script = f"#!/bin/sh\ncase $1 in\n{cases}*) echo 'Not a valid field.'; exit 2;;\nesac\n"
        (tmp_path / "nvidia-smi").write_text(script)
        (tmp_path / "nvidia-smi").chmod(0o755)

    return install


def subjects(ran, verdict):
    return [found.strip() for found in re.findall(rf"^  {verdict:4}  (.{{13}})", ran.stdout, re.M)]


def assert_fails(ran, subject, *words):
    assert (ran.returncode, subjects(ran, "FAIL")) == (1, [subject]), ran.stdout + ran.stderr
    assert all(word in ran.stdout for word in words), ran.stdout
    assert re.search(r"^1 of \d+ checks failed$", ran.stdout, re.M)
    assert "Traceback" not in ran.stderr


def test_it_passes_on_this_machine(cli):
    ran = cli("doctor", "--device=0", env={"HLOPROF": "split"})
    assert (ran.returncode, subjects(ran, "ok")) == (0, EVERY_CHECK), ran.stdout + ran.stderr
    assert ran.stdout.endswith("All 9 checks passed\n")
    assert "hloprof: doctor: starting JAX" in ran.stderr and "starting JAX" not in ran.stdout


@pytest.mark.alone
def test_a_bad_gpu_does_not_hide_a_good_one(cli, double):
    gpus = {"JAX_NUM_CPU_DEVICES": "2", "HIP_DOUBLE": "visible=5,0 reported_kilohertz=0"}
    ran = cli("doctor", env=double | gpus)
    assert_fails(ran, "clock", "a gfx1999", "build_rocm_kernels.sh", "measured", "HIP 7.1.25442")
    assert subjects(ran, "ok") == EVERY_CHECK


@pytest.mark.parametrize(
    ("settings", "subject", "words"),
    [
        ("fault=backwards", "order", "time ran backwards"),
        ("fault=stopped", "clock", "does not advance. Update the driver"),
        ("fault=crash failing=hipModuleLoadData", "process", "(SIGABRT) while checking the clock"),
    ],
)
def test_it_fails_on_a_broken_gpu(cli, double, settings, subject, words):
    ran = cli("doctor", env=double | {"HIP_DOUBLE": settings})
    assert_fails(ran, subject, words)
    assert not set(MODES) & set(subjects(ran, "ok"))


@pytest.mark.alone
def test_the_cure_for_a_wrong_rate_works(cli, double):
    env = double | {"HIP_DOUBLE": "reported_kilohertz=26000"}
    assert_fails(cli("doctor", env=env), "known length", "set HLOPROF_MEASURE_CLOCK_RATE=1")
    assert cli("doctor", env=env | {"HLOPROF_MEASURE_CLOCK_RATE": "1"}).returncode == 0


def test_it_fails_if_the_hosts_clocks_disagree(cli, tmp_path):
    (tmp_path / "fast.c").write_text(FAST_CLOCK)
    library = hip_substitutes.build_library(tmp_path / "fast.c", tmp_path / "fast.so")
    ran = cli("doctor", env={"LD_PRELOAD": str(library), "JAX_PLATFORMS": "cpu"})
    assert_fails(ran, "known length", "clock source")


def test_it_fails_if_profiles_do(doctor_after):
    ran = doctor_after("from hloprof import _hook; _hook.text_to_proto = lambda text: 1 / 0")
    assert (ran.returncode, subjects(ran, "FAIL")) == (1, MODES), ran.stdout + ran.stderr
    assert "division by zero" in ran.stdout


def test_it_fails_if_jax_does(cli, doctor_after, tmp_path):
    assert_fails(cli("doctor", env={"JAX_PLATFORMS": "none"}), "back end", "Check JAX_PLATFORMS")
    pretend_installed(tmp_path, "jax", "0.9.12")
    assert_fails(doctor_after(""), "JAX", "jax 0.9.12 is too old", "pip install")


@pytest.mark.parametrize(
    ("driver", "cards", "package", "obstacle"),
    [
        ("580.65.06", ["7.5", "12.0"], "jax[cuda13]", ""),
        ("580.65.06", ["7.0"], "jax[cuda12]", ""),
        ("580.65.06", ["9.0", "6.1"], "jax[cuda12]", ""),
        ("580.65.06", ["9.0", "[N/A]"], "jax[cuda12]", ""),
        ("580.65.06", None, "jax[cuda12]", ""),
        ("575.57.08", ["9.0"], "jax[cuda12]", ""),
        ("470.82.01", None, "jax[cuda12]", "Update the driver from 470 to 525"),
        ("580.65.06", ["5.0"], "jax", "JAX needs compute capability 5.2"),
        (None, None, "jax", "`jax[cuda13]`, from compute capability 7.5 and driver 580 on"),
    ],
)
def test_the_oldest_card_and_the_driver_choose_the_build_of_jax(
    nvidia_smi, driver, cards, package, obstacle
):
    nvidia_smi(driver, cards)
    assert _native.jax_package() == f"{package}>=0.10.2"  # As install.sh asks.
    with pytest.raises(HloprofError) as error:
        _native.require_package("jax", "0.6.2", sys.executable)
    assert f"'{package}>=0.10.2'" in str(error.value) and obstacle in str(error.value)


@pytest.mark.sampled(2)
@pytest.mark.parametrize("has_plugin", [False, True])
def test_an_old_card_is_not_advised_cuda_13(doctor_after, nvidia_smi, tmp_path, has_plugin):
    nvidia_smi("580.65.06", ["9.0", "7.0"])
    if has_plugin:
        pretend_installed(tmp_path, "jax_cuda13_pjrt", "1")
    on_the_cpu = "import jax; jax.config.update('jax_platforms', 'cpu')"
    ran = doctor_after(on_the_cpu, {"JAX_PLATFORMS": ""})
    assert_fails(ran, "back end", "NVIDIA GPU", "Install `jax[cuda12]`")
    assert "jax[cuda13]" not in ran.stdout
    if has_plugin:
        assert "CUDA 13 has dropped cards of compute capability 7.0" in ran.stdout
        assert re.search("pip uninstall [^`]*jax-cuda13-pjrt", ran.stdout)


def test_a_device_that_is_not_there_is_a_wrong_call(cli):
    ran = cli("doctor", "--device=99")
    assert ran.returncode == 2 and "JAX has no device 99 here" in ran.stderr
    assert cli("doctor", "--device=first").returncode == 2

"""`trace` mode, which also runs on a JAX that has no hook, and the replay of its profiles."""

import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.profiler import start_trace, stop_trace

import hloprof
from common import HAS_HOOK, ROOT, faults, needs_hook

X = np.linspace(1, 2, 1 << 16, dtype=np.float32)
JOB = """
    import jax, jax.numpy as jnp, numpy as np
    @jax.jit
    def step(x):
        return jnp.tan(x * 1e9) + x
    x = jax.device_put(np.linspace(1, 2, 1 << 18, dtype=np.float32))
    for _ in range(12):
        y = step(x).block_until_ready()
    print("sum", float(np.asarray(y).sum()))
"""


@jax.jit
def step(x):
    return jnp.sort(jnp.tan(x * 1e9) + x)


def kernels(profile):
    rows = (it for it in profile.rows() if it["opcode"] != "call" or it["count"])
    return {it["name"]: it for it in rows if not it["fusion"]}


def test_measure_compiles_nothing_again_and_names_the_modules_ops():
    expected, compiles = step(X), []
    jax.monitoring.register_event_duration_secs_listener(
        lambda event, *_, **__: event.endswith("backend_compile_duration") and compiles.append(1)
    )
    result, profile = hloprof.measure(step, "trace", iterations=5)(X)
    assert np.array_equal(result, expected) and not faults(profile) and not compiles
    rows, text = kernels(profile), step.lower(X).compile().as_text()
    assert all(f"{name} = " in text for name in rows)
    assert all(it["count"] == 5 and it["time_us"] > 0 for it in rows.values())
    fused = [it for it in profile.rows() if it["opcode"] == "tan"]
    assert [it["source"].rpartition(":")[0] for it in fused] == [__file__]


@needs_hook
def test_it_gives_the_ops_of_stamp_mode():
    stamped, traced = (
        hloprof.measure(step, mode, iterations=2)(X)[1] for mode in ("stamp", "trace")
    )
    assert {it["name"] for it in traced.rows()} == {it["name"] for it in stamped.rows()}


def test_a_small_loop_that_is_one_kernel_has_its_time():
    loop = jax.jit(lambda x: jax.lax.fori_loop(0, 10_000, lambda _, y: jnp.sin(y), x))
    _, profile = hloprof.measure(loop, "trace", iterations=2)(X[:2])
    # No machine takes a sine in a nanosecond.
    assert sum(it["time_us"] for it in profile.rows(by="opcode")) > 10


@pytest.mark.parametrize(
    ("window", "count"), [({}, 9), ({"skip": 2}, 7), ({"steps": 3}, 3), ({"every": 4}, 3)]
)
def test_the_window_is_cut_out_afterwards(window, count):
    step(X).block_until_ready()
    with hloprof.trace("trace", **window) as profile:
        for _ in range(9):
            step(X).block_until_ready()
    assert {it["count"] for it in kernels(profile).values()} == {count}


def test_patterns_choose_modules_and_ops():
    other = jax.jit(lambda x: x[::-1] * 2)
    with hloprof.trace("trace", "sort*", modules="step") as profile:
        jax.block_until_ready([step(X), other(X)])
    assert [(it["module"], it["opcode"]) for it in profile.rows()] == [("jit_step", "sort")]


def test_the_jobs_own_trace_still_works(tmp_path):
    with hloprof.trace("trace") as profile:
        step(X).block_until_ready()
        with jax.profiler.trace(tmp_path):
            step(X).block_until_ready()
    assert list(tmp_path.rglob("*.xplane.pb")) and kernels(profile)


def test_names_that_were_imported_earlier_work_as_they_did(tmp_path):
    with hloprof.trace("trace") as profile:
        step(X).block_until_ready()
        with pytest.raises(RuntimeError, match="No profile started"):
            stop_trace()
        start_trace(log_dir=tmp_path)
        stop_trace()
    assert list(tmp_path.rglob("*.xplane.pb")) and kernels(profile)


@pytest.mark.parametrize(
    ("handler", "status"), [("lambda *_: os._exit(3)", 3), ("signal.SIG_DFL", -15)]
)
def test_a_signal_loses_no_profile(cli, tmp_path, handler, status):
    """SIGINT is ignored, as it is for a job in the background."""
    script = f"""
    import os, signal, time
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    {JOB}
    signal.signal(signal.SIGTERM, {handler})
    time.sleep(0.2)
    os.kill(os.getpid(), signal.SIGTERM)
    while True: pass
    """
    assert cli("run", "--mode=trace", "-o", "p", "job.py", script=script).returncode == status
    assert hloprof.load(tmp_path / "p").steps()[0]["count"] == 12


def test_the_switch_takes_it_and_uses_no_private_module(python, tmp_path):
    script = JOB + "    import sys; print([it for it in sys.modules if '_jax_private' in it])"
    ran = python(script, {"HLOPROF": "trace", "HLOPROF_OPTIONS": "-o p"})
    assert ran.stdout.endswith("\n[]\n"), ran
    assert [it["count"] for it in hloprof.load(tmp_path / "p").steps()] == [12]


def test_a_job_with_no_program_is_an_error(cli):
    ran = cli("run", "--mode=trace", "job.py", script="import jax; jax.devices()")
    assert ran.returncode == 1 and "error: no sample was collected" in ran.stderr


MOVED = {
    "no hook": "import jax._src.xla_transform as it; del it.register_hlo_module_transformation",
    "a private module": "import jax, sys; sys.modules['hloprof._jax_private.uploads'] = None",
    "a signature": "import hloprof._hook as it; it.text_to_proto = lambda: 0",
}


@pytest.mark.sampled(2)
@needs_hook
@pytest.mark.parametrize("change", MOVED)
def test_it_takes_over_where_jaxs_internals_have_moved(interpreter, tmp_path, change):
    script = f"\n    {MOVED[change]}{JOB}"
    ran = interpreter("job.py", script=script, env={"HLOPROF": "probe", "HLOPROF_OPTIONS": "-o p"})
    assert ran.stdout.startswith("sum ") and ran.stderr.count("so this is `trace` mode") >= 1, ran
    (run,) = hloprof.load(tmp_path / "p").steps()
    assert run["count"] >= 11


def test_two_commands_lead_from_a_job_to_a_fused_op(cli, tmp_path):
    """If this JAX has no hook, that of scripts/install.sh replays."""
    ran = cli("run", "-o", "job.hloprof", *["--mode=trace"] * HAS_HOOK, "job.py", script=JOB)
    assert ran.stdout.splitlines()[1].startswith("A step of jit_step every "), ran
    assert ran.stderr.count("so this is `trace` mode") == (not HAS_HOOK)
    before = (tmp_path / "job.hloprof").read_bytes()

    python = sys.executable if HAS_HOOK else ROOT / ".venv/bin/python"

    def run(op):
        command = [python, "-m", "hloprof", "replay", "job.hloprof", "--op", op]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)

    assert "no fusion or fused op matches `nope`" in run("nope").stderr
    assert run("tan*").returncode == 0
    assert (tmp_path / "job.hloprof").read_bytes() == before
    traced, probed = (hloprof.load(tmp_path / f"job{it}.hloprof") for it in ("", ".probed"))
    assert probed.wall_clock() == traced.wall_clock()
    times = [{name: it["time_us"] for name, it in kernels(it).items()} for it in (traced, probed)]
    assert times[0] == times[1]
    dearest = max((it for it in probed.rows() if it["fusion"]), key=lambda it: it["self_us"] or 0)
    assert dearest["opcode"] == "tan" and dearest["self_us"] > 0

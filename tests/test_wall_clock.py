"""The account of the wall clock. A sleep gives a time that no machine can undercut."""

import gzip
import inspect
import json
import re
import sys
import time
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import hloprof
from common import SAMPLES, needs_hook
from hloprof import _watch

X = np.linspace(0, 1, 1 << 12, dtype=np.float32)
NAP_US, STEPS = 20_000, 12
in_each_mode = pytest.mark.parametrize("mode", [pytest.param("stamp", marks=needs_hook), "trace"])


def new_step():
    def step(x):
        return jnp.tanh(x) * 2 + 1

    return jax.jit(step)


def line_with(text):
    lines, first = inspect.getsourcelines(sys._getframe(1))
    return f"{__file__}:{first + next(at for at, line in enumerate(lines) if text in line)}"


@in_each_mode
def test_a_slow_line_owns_the_idle_time_and_the_first_finding(mode, tmp_path):
    step = new_step()
    with hloprof.trace(mode) as profile:
        for _ in range(STEPS):
            time.sleep(NAP_US / 1e6)
            step(X).block_until_ready()
    line, (run,), (clock,) = line_with("time.sleep"), profile.steps(), profile.wall_clock()
    assert NAP_US * 0.95 < run["idle_us"] < run["period_us"]
    first, finding = profile.rows(by="host")[0], profile.rows(by="finding")[0]
    assert (first["source"], first["activity"]) == (line, "host")
    assert first["idle_us"] > 0.7 * NAP_US and first["code"].startswith("time.sleep")
    assert (finding["kind"], finding["sources"][0]) == ("host_work", line)
    assert profile.table().startswith("A step of jit_step every ")
    assert (clock["whole"]["compile_us"] > 0) and clock["steady"]["mean"]["compile_us"] == 0

    profile.save(tmp_path / "p")
    assert hloprof.load(tmp_path / "p").wall_clock() == [clock]


@needs_hook
def test_hloprofs_own_compiles_are_not_the_jobs(monkeypatch):
    from hloprof import _hook

    def slowly(*arguments, compile_rewritten=_hook.compile_rewritten):
        time.sleep(0.5)
        return compile_rewritten(*arguments)

    monkeypatch.setattr(_hook, "compile_rewritten", slowly)
    step = new_step()
    with hloprof.trace("stamp") as profile:
        began = time.perf_counter()
        for _ in range(STEPS):
            step(X).block_until_ready()
        took_us = (time.perf_counter() - began) * 1e6
    whole = profile.wall_clock()[0]["whole"]
    jobs_us = sum(whole[f"{part}_us"] for part in ("programs", "compile", "transfer", "host"))
    assert whole["own_us"] > 5e5 and jobs_us < took_us - 4e5
    assert [it["module"] for it in profile.compiles()] == ["jit_step"]


@partial(jax.jit, static_argnames="scale")
def scaled(batch, scale):
    return batch["x"] * scale


@in_each_mode
def test_a_recompile_names_what_changed(mode):
    calls = [(X, 1), (X[:8], 1), (X[:8].astype(np.int32), 1), (X[:8].astype(np.int32), 2)]
    scaled.clear_cache()
    with hloprof.trace(mode) as profile:
        for x, scale in calls:
            scaled({"x": x}, scale)
        for _ in range(2):
            new_step()(X)
    assert [it["cause"] for it in profile.compiles()] == [
        None,
        "the argument `batch['x']` changed from float32[4096] to float32[8]",
        "the argument `batch['x']` changed from float32[8] to int32[8]",
        "the static argument `scale` changed from 1 to 2",
        None,
        "`jit` was given a new function object, which has a cache of its own",
    ]
    assert {it["source"] for it in profile.compiles()[:4]} == {line_with("scaled({")}
    assert all(it["time_us"] > 0 for it in profile.compiles())


@in_each_mode
def test_an_op_that_compiles_in_each_step_is_the_first_finding(mode):
    step, x = new_step(), jnp.asarray(X)
    out = jnp.zeros(500 + (mode == "trace"))
    with hloprof.trace(mode) as profile:
        for _ in range(8):
            out = jnp.concatenate([out, step(x)])
    finding = profile.rows(by="finding")[0]
    assert (finding["kind"], finding["sources"]) == ("recompile", [line_with("concatenate")])
    assert "jit_concatenate" in finding["text"] and "8 times" in finding["text"]


@in_each_mode
def test_a_step_that_compiles_now_and_then_is_not_called_busy(mode):
    step = new_step()
    with hloprof.trace(mode) as profile:
        for number in range(18):
            step(X[: 100 + number // 3]).block_until_ready()
    assert profile.rows(by="finding")[0]["kind"] == "recompile"


def test_a_long_static_value_is_shown_where_it_differs():
    step = jax.jit(lambda x, _: x, static_argnums=1)
    with hloprof.trace("trace") as profile:
        for last in "ab":
            step(X, "setting " * 20 + last)
    assert re.search(r"from …[^…]* a' to …[^…]* b'$", profile.compiles()[1]["cause"])


@in_each_mode
@pytest.mark.parametrize(
    ("naps", "said"),
    [({9: 0.5, 19: 0.01}, "as a pause"), ({9: 0.25, 19: 0.25}, r"happens in \d of")],
)
def test_a_rare_long_line_is_named(mode, naps, said):
    step = new_step()
    with hloprof.trace(mode) as profile:
        for number in range(24):
            time.sleep(naps.get(number, 0))
            step(X).block_until_ready()
    (clock,) = profile.wall_clock()
    line = clock["steady"]["pause"] or clock["steady"]["host"][0]
    assert line["source"] == line_with("time.sleep")
    assert re.search(said, profile.table())


@in_each_mode
def test_one_wait_after_the_loop_is_no_blocking_read(mode):
    step, x = jax.jit(lambda x: jnp.tanh(x @ x)), jnp.ones((256, 256))
    with hloprof.trace(mode) as profile:
        for _ in range(20):
            x = step(x)
        x.block_until_ready()
    assert "blocking_read" not in [it["kind"] for it in profile.rows(by="finding")]


@in_each_mode
def test_the_whole_account_is_of_the_window(mode):
    step = new_step()
    with hloprof.trace(mode, skip=2, steps=3) as profile:
        for number in range(8):
            time.sleep(0.3 * (number in (1, 7)))
            step(X).block_until_ready()
    assert profile.wall_clock()[0]["whole"]["host_us"] < 0.29e6


def test_a_library_that_runs_ops_is_not_taken_for_a_call():
    optax = pytest.importorskip("optax")
    weights, optimizer, step = [jnp.ones(8)] * 20, optax.adam(0.1), new_step()
    state = optimizer.init(weights)
    with hloprof.trace("trace") as profile:
        for _ in range(30):
            step(X)
            _, state = optimizer.update(weights, state)
    first = profile.rows(by="host")[0]
    assert (first["activity"], first["source"]) == ("eager", line_with("optimizer.update"))


def test_the_sampler_keeps_no_local_alive(cli):
    helpers = (
        f"def write{n}():\n h = open('f', 'w'); h.write('x'); nap(0.002)" for n in range(150)
    )
    script = "\n".join(["import jax, os", "from time import sleep as nap", *helpers]) + (
        "\njax.jit(abs)(1)\n"
        "print(sum(globals()[f'write{n}']() or os.path.getsize('f') for n in range(150)))"
    )
    assert cli("run", "--mode=trace", "job.py", script=script).stdout.startswith("150\n")


@needs_hook
def test_idle_time_is_not_known_where_a_program_ran_unseen():
    step, other = new_step(), jax.jit(lambda x: jnp.sin(x) @ x)
    with hloprof.trace("stamp", modules="step") as profile:
        for _ in range(STEPS):
            jax.block_until_ready([step(X), other(X)])
    (run,) = profile.steps()
    assert run["period_us"] > 0 and run["idle_us"] is None
    assert "How long the device was idle is not known" in profile.table()


@in_each_mode
def test_a_loop_has_its_trips_and_their_cost(mode):
    @jax.jit
    def loop(x):
        def trip(at, x):
            return jax.lax.fori_loop(0, jnp.where(at == 3, 12, 1), lambda _, y: jnp.sort(y), x)

        return jax.lax.fori_loop(0, 8, trip, x)

    _, profile = hloprof.measure(loop, mode, iterations=4)(X)
    outer = next(it for it in profile.rows() if it["opcode"] == "while" and not it["parent"])
    assert outer["trips"] == 8
    sort = next(it for it in profile.rows() if it["opcode"] == "sort")
    assert sort["count"] == 4 * (7 + 12)
    assert 8 * outer["trip_us"] >= 0.99 * 19 * sort["mean_us"]
    inner = profile[sort["parent"]]
    assert inner["trips"] == 19 / 8 and inner["trip_us"] >= 0.99 * sort["mean_us"]


@in_each_mode
@pytest.mark.parametrize("trips", [0, 1])
def test_a_loops_condition_is_no_trip(mode, trips):
    loop = jax.jit(lambda x, n: jax.lax.fori_loop(0, n, lambda _, y: jnp.sort(y), x))
    _, profile = hloprof.measure(loop, mode, iterations=2)(X, trips)
    assert [it["trips"] for it in profile.rows() if it["opcode"] == "while"] == [trips]


@needs_hook
def test_an_op_whose_executions_differ_has_its_total_and_its_spread():
    def nap(at):
        time.sleep(NAP_US / 1e6 * (int(at) == 3))
        return np.int32(at)

    def loop(x):
        return jax.lax.fori_loop(
            np.int32(0), 8, lambda at, x: x + jax.pure_callback(nap, at, at), x
        )

    _, profile = hloprof.measure(loop, "stamp", iterations=3)(X)
    call = profile.rows()[0]
    assert call["opcode"] == "custom-call" and call["time_us"] < call["mean_us"]
    assert 8 * call["mean_us"] > NAP_US and call["max_us"] > NAP_US > call["min_us"]
    assert sum(it["time_us"] for it in profile.rows(by="opcode")) > NAP_US


def test_the_perfetto_export_has_the_hosts_tracks(cli, tmp_path):
    assert cli("run", "--mode=trace", "-o", "p", SAMPLES / "jobs/recompile.py").returncode == 0
    assert cli("report", "p", "--format=perfetto", "-o", "t.json.gz").returncode == 0
    events = json.loads(gzip.decompress((tmp_path / "t.json.gz").read_bytes()))["traceEvents"]
    tracks = {it["args"]["name"]: it.get("tid") for it in events if it["ph"] == "M"}
    spans = [it for it in events if it["ph"] == "X"]
    gaps = [it for it in spans if it["tid"] == tracks["Device idle"]]
    compiles = [it for it in spans if it["name"].startswith("compiling")]
    assert len(compiles) > 10 and "recompile.py:20" in json.dumps(compiles[-1])
    middle = compiles[-2]["ts"] + 0.9 * compiles[-2]["dur"]
    assert any(it["ts"] < middle < it["ts"] + it["dur"] for it in gaps)


def test_the_sampler_lets_no_collection_run_among_the_jobs_frames(cli):
    """Python 3.11 would let the job free a frame that the sampler is making an object for."""
    script = """
        import gc, sys, threading, time, jax
        step, main = jax.jit(lambda x: x + 1), threading.get_ident()
        gc.callbacks.append(lambda *_: threading.get_ident() == main or time.sleep(0.001))
        def deep(n): return n and deep(n - 1) + sum(range(20))
        step(1.0)
        gc.set_threshold(5, 1 << 30)
        until = time.time() + 1
        while time.time() < until:
            step(1.0), [deep(n) for n in range(60)]
        print("on" if gc.isenabled() else "off")
    """
    ran = cli("run", "--mode=trace", "job.py", script=script)
    assert ran.returncode == 0 and ran.stdout.startswith("on\n"), ran


def test_the_switch_interval_is_as_it_was_afterwards():
    before = sys.getswitchinterval()
    with hloprof.trace("trace"):
        new_step()(X), time.sleep(0.05)
    assert sys.getswitchinterval() == before


@needs_hook
def test_tiny_ops_beside_a_jobs_step_return_to_the_fast_path(cli):
    script = """
        import sys, jax, jax.numpy as jnp
        step, x, frames = jax.jit(lambda x: jnp.tanh(x) @ x), jnp.ones((64, 64)), []
        tiny = jnp.ones(2)
        step(x)
        for _ in range(80): jnp.negative(tiny)
        sys.setprofile(lambda frame, *_: frames.append(frame.f_code.co_name))
        jnp.negative(tiny)
        sys.setprofile(None)
        print("cache_miss" in frames)
    """
    ran = cli("run", "--mode=stamp", "job.py", script=script)
    assert ran.stdout.startswith("False\n"), ran


def test_an_instruction_with_no_line_gets_that_of_the_one_before():
    code = compile("a = 1\nb = 2\nc = 3", "job.py", "exec")
    offset = next(start for start, _, line in code.co_lines() if line == 2)
    assert _watch._describe(code, offset, None)[0] == "job.py:2"

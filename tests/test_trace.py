import gc
import itertools
import signal
import threading
import weakref
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.experimental import serialize_executable

import hloprof
from common import faults
from hloprof import _hook, _host, _recording
from hloprof._jax_private import launching, sources

X = np.linspace(-1, 1, 4096, dtype=np.float32)


def named(name, op=jnp.sin, **options):
    def function(x):
        return op(x) * 2

    function.__name__ = name
    return jax.jit(function, **options)


def counts(profile):
    return {step["module"]: step["count"] for step in profile.steps()}


def spy_on(monkeypatch, owner, name):
    calls, real = [], getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *args, **kw: calls.append(1) or real(*args, **kw))
    return calls


@pytest.mark.parametrize("mode", ["stamp", "probe", "split"])
@pytest.mark.parametrize("calls_before", [0, 3])
def test_only_calls_in_the_block_are_recorded_and_nothing_is_traced_again(mode, calls_before):
    traces = []
    step = named("step", lambda x: traces.append(1) or jnp.tan(x))
    for _ in range(calls_before):
        step(X)
    with hloprof.trace(mode) as profile:
        inside = [step(X) for _ in range(8)]
        with pytest.raises(hloprof.HloprofError, match="after its `with` block"):
            profile.rows()
    np.testing.assert_allclose(inside, [step(X)] * 8, rtol=1e-6 * (mode == "split"))
    assert (counts(profile), faults(profile), traces) == ({"jit_step": 8}, [], [1])
    (tan,) = [row for row in profile.rows() if row["opcode"] == "tan"]
    assert (tan["self_us"] is not None, tan["alone_us"] is not None) == (
        mode == "probe",
        mode == "split",
    )
    plain = step.lower(X).compile().as_text()
    assert "hloprof" not in plain.split("ENTRY")[1]
    assert f"%{tan['name']} = " in plain


def test_a_program_compiled_ahead_of_time_is_recorded_and_stays_plain():
    jitted = named("before")
    before = jitted.lower(X).compile()
    before(X), before(X)
    with hloprof.trace("stamp") as profile:
        inside = named("inside").lower(X).compile(compiler_options={})
        for _ in range(3):
            np.testing.assert_array_equal(before(X), inside(X))
    assert counts(profile) == {"jit_before": 3, "jit_inside": 3}
    assert "hloprof_stamp" not in before.as_text() + inside.as_text()
    assert counts(hloprof.measure(before, "stamp", iterations=2)(X)[1]) == {"jit_before": 2}


def test_programs_from_before_hloprof_was_imported_are_recorded(python):
    ran = python("""
        import jax, jax.numpy as jnp
        def early(x): return jnp.sin(x) * 2
        def ahead(x): return jnp.cos(x) * 2
        x, jitted = jnp.ones(99), jax.jit(early)
        compiled = jax.jit(ahead).lower(x).compile()
        jitted(x), jitted(x), compiled(x), compiled(x)
        import hloprof
        with hloprof.trace("stamp") as profile:
            jitted(x), compiled(x), compiled(x)
        print(sorted((step["module"], step["count"]) for step in profile.steps()))
    """)
    assert ran.stdout == "[('jit_ahead', 2), ('jit_early', 1)]\n", ran.stderr


def test_a_program_loaded_from_bytes_runs_and_the_profile_says_why_it_has_no_rows(capfd):
    saved = serialize_executable.serialize(named("loaded").lower(X).compile())
    loaded = serialize_executable.deserialize_and_load(*saved, execution_devices=jax.devices()[:1])
    with hloprof.trace() as profile:
        np.testing.assert_allclose(loaded(X), np.sin(X) * 2, atol=1e-6)
    assert profile.rows() == []
    assert "jit_loaded was left alone: it was compiled before" in profile.warnings[0]
    assert "no sample was collected" in capfd.readouterr().err


@pytest.mark.parametrize(
    ("window", "expected"),
    [
        ({"skip": 3}, range(3, 20)),
        ({"steps": 4}, range(4)),
        ({"skip": 5, "steps": 3}, [5, 6, 7]),
        ({"every": 6}, [0, 6, 12, 18]),
        ({"skip": 2, "every": 5, "steps": 3}, [2, 7, 12]),
    ],
)
@pytest.mark.parametrize("is_compiled", [False, True])
def test_a_window_takes_its_calls_and_the_rest_keep_to_the_fast_path(
    window, expected, is_compiled, monkeypatch
):
    jitted = named("step")
    step = jitted.lower(X).compile() if is_compiled else jitted
    recorded = spy_on(monkeypatch, launching._Watched, "execute_sharded")
    in_python, found = spy_on(monkeypatch, _recording.Recording, "call"), []
    with hloprof.trace("stamp", **window) as profile:
        for call in range(20):
            step(X)
            found += [call] * (len(recorded) - len(found))
    assert (found, counts(profile)) == (list(expected), {"jit_step": len(expected)})
    assert len(in_python) <= len(expected) + 1
    assert profile.notes[0].startswith("Recorded of each program: ")


def test_a_window_in_seconds_ends():
    step = named("step")
    with hloprof.trace(seconds=1e-9) as profile:
        for _ in range(5):
            step(X)
    assert (counts(profile), "for up to 0.000000001 s" in profile.notes[0]) == (
        {"jit_step": 1},
        True,
    )


def test_a_short_window_has_kernel_times_with_an_error_and_costs_inside_fusions():
    step, x = named("step", jnp.tan, donate_argnums=0), jnp.array(X)
    with hloprof.trace(skip=1, steps=5) as profile:
        for _ in range(9):
            x = step(x)
    fusion = next(row for row in profile.rows() if row["opcode"] == "fusion")
    assert (fusion["count"], None in (fusion["error_us"], fusion["base_us"])) == (5, False)


def test_a_window_outlasts_a_recompile():
    step = named("step")
    with hloprof.trace("stamp", skip=12, steps=3) as profile:
        for _ in range(4):
            for _ in range(10):
                step(X)
            jax.clear_caches()
            gc.collect()
    assert [it["count"] for it in profile.steps()] == [3]


def test_no_eager_op_is_compiled_again_after_a_window_and_no_wrapped_function_is_set_up():
    mapped = jax.pmap(lambda x: jnp.sin(x) * 2)
    with hloprof.trace("stamp", steps=2) as profile:
        for _ in range(80):
            jnp.cos(X), jnp.sort(X), mapped(X[None])
    assert (sorted(counts(profile).values()), "jit_sort" in counts(profile)) == ([2, 2], True)
    assert "jit_cos" in profile.notes[1]


def test_programs_that_the_job_drops_are_freed_while_it_is_recorded():
    jax.clear_caches()
    gc.collect()
    before = set(map(id, _recording._programs))
    with hloprof.trace():
        for number in range(12):
            named(f"once_{number}")(X)
        gc.collect()
        assert len(set(map(id, _recording._programs)) - before) == 4  # For probes at the end.


def test_measure_of_an_nnx_step_updates_the_model_once():
    nnx = pytest.importorskip("flax.nnx", exc_type=ImportError)  # It may lag behind JAX.

    @nnx.jit
    def step(model):
        model.bias[...] += 1

    model = nnx.Linear(4, 4, rngs=nnx.Rngs(0))
    _, profile = hloprof.measure(step, "stamp")(model)
    assert (model.bias[0], counts(profile)) == (1, {"jit_step": 20})


def test_modules_are_chosen_by_name_and_the_rest_are_named():
    functions = [named(name) for name in ("train_a", "train_b", "evaluate", "rare")]
    with hloprof.trace("stamp", modules=["train_*", "jit_rare"], skip=1) as profile:
        for function in [*functions, *functions[:3]]:
            function(X)
    assert counts(profile) == {"jit_train_a": 1, "jit_train_b": 1}
    assert "no module pattern matches them: jit_evaluate." in profile.notes[1]
    assert profile.notes[2].endswith("fell in the window: jit_rare.")


def test_set_up_programs_are_left_plain_unless_they_do_real_work(monkeypatch):
    stamped, step = spy_on(monkeypatch, _hook, "compile_rewritten"), named("step")
    with hloprof.trace("stamp") as profile:
        for size in range(301, 331):
            jnp.full(size, 3.0)
        square = jnp.asarray(X.reshape(64, 64))
        square @ square, step(X)
    # One that happened to take a millisecond keeps its rows.
    assert counts(profile).items() >= {("jit_matmul", 1), ("jit_step", 1)}
    assert len(stamped) <= 2 + 8  # The first eight set-up programs are recorded.
    assert "jit_broadcast_in_dim" in " ".join(profile.notes)


@pytest.mark.parametrize("size", [32, 64, 128, 512, 1024])
def test_one_matmul_of_any_size_gives_samples(size):
    x = np.ones((size, size), np.float32)
    with hloprof.trace("stamp") as profile:
        product = jnp.matmul(x, x)
    assert product[0, 0] == size
    assert sum(row["time_us"] or 0 for row in profile.rows()) > 0


def test_nested_and_overlapping_recordings_do_not_mix():
    step = named("step")
    first, second = hloprof.trace("stamp"), hloprof.trace("split")
    outer = first.__enter__()
    step(X)
    _, measured = hloprof.measure(step, "stamp", iterations=5)(X)
    step(X)
    inner = second.__enter__()
    step(X)
    first.__exit__(None, None, None)
    step(X), step(X)
    second.__exit__(None, None, None)
    step(X)
    assert [counts(it) for it in (outer, inner, measured)] == [{"jit_step": n} for n in (2, 3, 5)]


def test_threads_that_share_a_function_do_not_mix():
    step, found, together = named("step"), {}, threading.Barrier(3)
    step(X)

    def work(calls):
        with hloprof.trace("stamp") as profile:
            together.wait()
            for _ in range(calls):
                step(X)
            together.wait()
        found[calls] = counts(profile)

    threads = [threading.Thread(target=work, args=[calls]) for calls in (7, 11)]
    for thread in threads:
        thread.start()
    together.wait()
    for _ in range(50):
        step(X)
    together.wait()
    for thread in threads:
        thread.join()
    assert found == {7: {"jit_step": 7}, 11: {"jit_step": 11}}


def test_repeated_traces_stop_compiling_and_keep_their_own_steps(monkeypatch):
    step, stamped = named("step"), spy_on(monkeypatch, _hook, "compile_rewritten")
    profiles = []
    for calls in range(1, 6):
        with hloprof.trace("stamp") as profile:
            for _ in range(calls):
                step(X)
        profiles.append(profile)
    assert [counts(it) for it in profiles] == [{"jit_step": calls} for calls in range(1, 6)]
    assert len(stamped) == 1


def test_an_exception_passes_and_steps_that_nothing_waits_for_are_recorded():
    step, x = named("step", lambda x: jnp.tan(x @ x)), jnp.ones((1024, 1024))
    with pytest.raises(KeyError, match="mine"), hloprof.trace("stamp") as profile:
        for _ in range(4):
            step(x)
        raise KeyError("mine")
    assert (counts(profile), faults(profile)) == ({"jit_step": 4}, [])


def test_effects_run_once_and_in_order():
    seen = []
    step = named("step", lambda x: jax.debug.callback(seen.append, x[0], ordered=True) or x)
    with hloprof.trace(skip=1, every=2) as profile:
        for call in range(9):
            step(X * 0 + call)
    jax.effects_barrier()
    assert (seen, counts(profile)) == (list(range(9)), {"jit_step": 4})


def test_a_second_build_keeps_large_constants():
    step = named("step", lambda x: x * X[::-1])
    expected = step(X)
    with hloprof.trace("stamp") as profile:
        np.testing.assert_array_equal(step(X), expected)
    assert (counts(profile), faults(profile)) == ({"jit_step": 1}, [])


def test_a_build_that_runs_out_of_memory_gives_way_to_the_plain_one(monkeypatch):
    def fail(*_, **__):
        raise jax.errors.JaxRuntimeError("RESOURCE_EXHAUSTED: Out of memory")

    step = named("step")
    expected = step(X)
    monkeypatch.setattr(launching._Watched, "execute_sharded", fail)
    with hloprof.trace("stamp") as profile:
        np.testing.assert_array_equal([step(X), step(X)], [expected] * 2)
    assert "jit_step is no longer recorded" in profile.warnings[0]


def test_a_trace_keeps_no_program_and_no_array_alive():
    step, x = named("step"), jnp.ones(1 << 16)
    step(x)
    with hloprof.trace() as profile:
        result = step(x)
    alive = [weakref.ref(it) for it in (x, result, *sources._sources)]
    del step, x, result
    jax.clear_caches()
    gc.collect()
    assert [reference() for reference in (*alive[:2], alive[-1])] == [None] * 3
    assert counts(profile) == {"jit_step": 1}


def test_an_empty_block_says_so():
    with hloprof.trace() as profile:
        jax.eval_shape(named("step"), X)
    assert (profile.rows(), "no JAX program ran" in str(profile)) == ([], True)


@pytest.mark.parametrize(
    "wrong", [{"skip": -1}, {"steps": 0}, {"every": 1.5}, {"seconds": 0}, {"modules": "a["}]
)
def test_wrong_options_are_refused_at_once(wrong):
    with pytest.raises(ValueError, match=r"must be|a\["):
        hloprof.trace(**wrong)


def test_measure_keeps_each_iterations_figures():
    _, profile = hloprof.measure(named("step"), "split", iterations=7)(X)
    for row in [*profile.rows(), *profile.steps()]:
        figure = row["time_us"] if row["time_us"] is not None else row["alone_us"]
        assert len(row["iterations_us"]) == 7
        if jax.default_backend() == "cpu":  # A GPU's median leaves out runs outside a graph.
            assert np.median(row["iterations_us"]) == pytest.approx(figure, abs=1e-3)


def test_a_step_with_more_samples_than_the_buffer_holds_loses_none_silently(python):
    script = """
        import jax, jax.numpy as jnp, hloprof
        def trip(_, x):
            for _ in range(22):
                x = jax.lax.optimization_barrier(jnp.sin(x))
            return x
        with hloprof.trace("stamp") as profile:
            jax.jit(lambda x: jax.lax.fori_loop(0, 100_000, trip, x))(jnp.ones(1024))
        runs = sum(row["count"] or 0 for row in profile.rows() if row["opcode"] == "sine")
        assert (runs == 2_200_000) != any("dropped" in warning for warning in profile.warnings)
    """
    op_by_op = "--xla_backend_extra_options=xla_cpu_small_while_loop_byte_threshold=0"
    ran = python(script, env={"XLA_FLAGS": op_by_op})
    assert ran.returncode == 0, ran.stderr


def events_of(folder):
    (path,) = folder.rglob("*.xplane.pb")
    planes = jax.profiler.ProfileData.from_file(str(path)).planes
    if jax.default_backend() != "cpu":
        planes = [plane for plane in planes if plane.name.startswith("/device:GPU")]
    events = (event for plane in planes for line in plane.lines for event in line.events)
    return [e for e in events if "jit_step" in str(dict(e.stats)) and "hloprof_" not in e.name]


@pytest.mark.parametrize("order", ["before", "inside", "around", "after"])
def test_hloprof_and_jax_profiler_each_get_their_events(order, tmp_path):
    step, profiles = named("step", lambda x: jnp.tanh(x @ x)), []
    x = np.ones((256, 256), np.float32)

    def work():
        jax.block_until_ready([step(x) for _ in range(4)])

    def ours(inner):
        with hloprof.trace() as profile:
            inner()
        profiles.append(profile)

    def theirs(inner):
        with jax.profiler.trace(tmp_path):
            inner()

    {
        "before": lambda: (ours(work), theirs(work)),
        "inside": lambda: theirs(partial(ours, work)),
        "around": lambda: ours(partial(theirs, work)),
        "after": lambda: (theirs(work), ours(work)),
    }[order]()
    assert (counts(profiles[0]), faults(profiles[0])) == ({"jit_step": 4}, [])
    assert len(events_of(tmp_path)) >= 4


@pytest.mark.skipif(jax.default_backend() == "cpu", reason="CUPTI needs a GPU")
def test_mosaics_profiler_sees_the_same_kernels_before_inside_and_after(python):
    """In a process of its own, as CUPTI takes one subscriber."""
    ran = python("""
        import jax, jax.numpy as jnp, hloprof
        from jax.experimental.mosaic.gpu import profiler
        step, x = jax.jit(lambda x: jnp.tanh(x) * 2), jnp.ones((256, 256))
        def kernels():
            _, timings = profiler.measure(step, aggregate=False, iterations=3)(x)
            return [name for iteration in timings for name, _ in iteration]
        before = kernels()
        with hloprof.trace() as profile:
            step(x), step(x)
            inside = kernels()
            step(x)
        assert before == inside == kernels() != []
        assert profile.steps()[0]["count"] == 3 and "Mosaic" in profile.warnings[0]
        assert hloprof.measure(step)(x)[1].rows()[0]["time_us"] > 0
    """)
    assert ran.returncode == 0, ran.stderr


def test_calls_under_mosaics_profiler_run_plain(python):
    ran = python("""
        import sys, types, jax, hloprof
        class Cupti:
            def measure(self, f): return lambda x: [f(x), f(x)]
        sys.modules["jax.experimental.mosaic.gpu.profiler"] = types.SimpleNamespace(Cupti=Cupti)
        step = jax.jit(lambda x: x * 2)
        with hloprof.trace("stamp") as profile:
            step(1.0), Cupti().measure(step)(1.0), step(1.0)
        print(profile.steps()[0]["count"], *profile.warnings)
    """)
    assert ran.stdout.startswith("2 some calls ran plain"), ran.stderr


@pytest.mark.parametrize(
    ("during", "is_at_the_end"),
    [*itertools.product(["compile", "wait"], [False, True]), ("keeps_donation", False)],
)
@pytest.mark.parametrize("raised", [TimeoutError, RuntimeError, SystemExit])
def test_what_a_signal_handler_raises_reaches_the_job(during, raised, is_at_the_end, monkeypatch):
    def handler(*_):
        raise raised

    def send():
        monkeypatch.setattr(_host.Host, during, lambda *_: signal.raise_signal(signal.SIGUSR1))

    earlier, step = signal.signal(signal.SIGUSR1, handler), named("step")
    try:
        with pytest.raises(raised), hloprof.trace():
            # At the end, the probes of a program that ran once are compiled and run.
            step(X) if is_at_the_end else send()
            send() if is_at_the_end else step(X)
    finally:
        signal.signal(signal.SIGUSR1, earlier)

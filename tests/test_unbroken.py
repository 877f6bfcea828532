"""A profiled job gets what a plain one gets, whatever hloprof's builds do."""

import re

import jax
import jax.numpy as jnp
import ml_dtypes
import numpy as np
import pytest

import hloprof
from common import faults
from hloprof import _hook
from hloprof._host import Host
from hloprof._jax_private import launching, sources
from hloprof._jax_private.sources import Source

MODES = ["stamp", "probe", "split"]
X = np.linspace(-1, 1, 4096, dtype=np.float32)
FLOATS = [
    *(np.float16, np.float32, np.float64, np.complex64, np.complex128),
    *(ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2),
]


def wave():
    def wave(x):
        return jnp.sin(x) * 2 + jnp.cos(x)

    return jax.jit(wave)


def traced(function, *arguments, mode="probe", calls=7):
    with hloprof.trace(mode) as profile:
        results = [jax.block_until_ready(function(*arguments)) for _ in range(calls)]
    return results, profile


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("way", ["out_shardings", "device_put", "argument"])
def test_arrays_stay_in_the_memory_that_a_plain_run_gives_them(way, mode, monkeypatch):
    host = jax.sharding.SingleDeviceSharding(jax.devices()[0], memory_kind="pinned_host")
    space, x = jax.memory.Space, jax.device_put(X, host) if way == "argument" else X
    step = {
        "out_shardings": jax.jit(lambda x: (jnp.sin(x) * 2, x + 1), out_shardings=(host, None)),
        "device_put": jax.jit(lambda x: (jax.device_put(jnp.sin(x) * 2, space.Host), x + 1)),
        "argument": jax.jit(lambda x: (x, jnp.sin(jax.device_put(x, space.Device)) * 2)),
    }[way]
    expected = step(x)
    monkeypatch.delattr(Source, "request")
    results, profile = traced(step, x, mode=mode)
    assert expected[0].sharding.memory_kind == "pinned_host"
    for result in results:
        assert [it.sharding for it in result] == [it.sharding for it in expected]
        np.testing.assert_allclose(np.array(result), np.array(expected), atol=1e-6)
    assert (faults(profile), profile.steps()[0]["count"]) == ([], 7)


def awkward_values(dtype, count):
    """Zeros, denormals and NaNs with payloads, of both signs."""
    part = np.dtype(dtype).type(0).real.dtype
    bits = 8 * part.itemsize
    ones, sign = 2**bits - 1, 2 ** (bits - 1)
    infinity = int(np.array(np.inf).astype(part).view(f"u{part.itemsize}"))
    patterns = [ones, sign - 2, infinity | 1, sign, 1, sign | 3, infinity, 0]
    parts = np.dtype(dtype).itemsize // part.itemsize
    return np.resize(np.array(patterns, f"u{part.itemsize}"), count * parts).view(dtype)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.sampled(2)
def test_constants_keep_every_bit(mode):
    tables = [awkward_values(dtype, count) for dtype in FLOATS for count in (1, 8, 3000)]

    @jax.jit
    def choose(is_wanted):
        return [jnp.where(is_wanted, table, np.zeros((), table.dtype)) for table in tables]

    with jax.enable_x64(True):
        expected = [np.asarray(it).tobytes() for it in choose(True)]
        results, profile = traced(choose, True, mode=mode)
    assert all([np.asarray(it).tobytes() for it in result] == expected for result in results)
    assert (faults(profile), profile.steps()[0]["count"]) == ([], 7)


@pytest.mark.parametrize("mode", MODES)
def test_a_large_constant_never_becomes_text(mode, monkeypatch):
    table, lengths, parse = np.sin(np.arange(1 << 20, dtype=np.float32)), [], _hook.text_to_proto
    monkeypatch.setattr(_hook, "text_to_proto", lambda it: lengths.append(len(it)) or parse(it))
    monkeypatch.setattr(sources, "_LARGEST_PROTO_IN_MEMORY", table.size)
    step = jax.jit(lambda x: jnp.tanh(table * x) + 1)
    results, profile = traced(step, 3.0, mode=mode)
    np.testing.assert_allclose(np.array(results), [step(3.0)] * 7, atol=1e-6)
    assert 0 < max(lengths) < table.size / 2 and len(bytes(profile)) < table.size / 10


def test_the_size_of_a_functions_cache_is_that_of_a_plain_run(cli, python):
    expected = python("""
        import sys, jax, jax.numpy as jnp, numpy as np
        step, sizes = jax.jit(lambda x, n=1: jnp.sin(x) * n, static_argnames="n"), []
        calls = [(jnp.ones(3), 1)] * 12
        calls += [(jnp.ones(4), 1), (np.ones(4, "f4"), 1), (jnp.ones(3), 2)] * 9
        for x, n in calls:
            step(x, n=n)
            sizes.append(step._cache_size())
        for clear in (step.clear_cache, jax.clear_caches):
            clear()
            sizes.append(step._cache_size())
            step(jnp.ones(3))
            sizes.append(step._cache_size())
        print(sizes)
    """).stdout
    assert re.fullmatch(r"\[1, .*, 4, 0, 1, 0, 1\]\n", expected)
    for window in ([], ["--skip=2", "--every=2"]):
        assert cli("run", *window, "job.py").stdout.startswith(expected)


def test_jaxs_listeners_hear_of_no_second_compile():
    events, step = [], wave()
    step(X)

    def listen(event, _, **__):
        events.append(event)

    jax.monitoring.register_event_duration_secs_listener(listen)
    try:
        assert traced(step, X)[1].steps()
        heard = [event for event in events if "backend_compile" in event]
        wave()(X)
    finally:
        jax.monitoring.unregister_event_duration_listener(listen)
    assert heard == [] and any("backend_compile" in event for event in events)


def test_a_first_trace_keeps_the_size_of_a_cache_that_was_filled_before(python):
    ran = python("""
        import hloprof, jax, jax.numpy as jnp
        step = jax.jit(lambda x: jnp.sin(x) * 2)
        step(jnp.ones(3)), step(jnp.ones(4))
        with hloprof.trace():
            for size in (3, 3, 5):
                step(jnp.ones(size))
                print(step._cache_size())
        print(step._cache_size())
    """)
    assert ran.stdout.split() == ["2", "2", "3", "3"], ran.stderr


@pytest.mark.parametrize(
    "other",
    [
        lambda x, key: jax.random.split(key),
        lambda x, key: jax.grad(lambda n: (x * n).sum(), allow_int=True)(3),
        lambda x, key: jax.lax.create_token(),
    ],
    ids=["key", "float0", "token"],
)
def test_a_result_need_not_be_a_plain_array(other):
    step = jax.jit(lambda x, key: (other(x, key), jnp.sin(x) * 2))
    results, profile = traced(step, X, jax.random.key(0))
    assert {type(it[0]) for it in results} == {type(step(X, jax.random.key(0))[0])}
    assert (faults(profile), profile.steps()[0]["count"]) == ([], 7)


def failing_launches(monkeypatch, error, launches):
    """Of hloprof's builds, counted from 1."""
    launch, count = launching._Watched.execute_sharded, iter(range(1, 100))

    def execute(*arguments, **options):
        if next(count) in launches:
            raise error
        return launch(*arguments, **options)

    monkeypatch.setattr(launching._Watched, "execute_sharded", execute)


@pytest.mark.parametrize(
    ("error", "launch", "warning", "recorded"),
    [
        (AssertionError("memory kinds"), 1, "jit_wave is no longer recorded: memory kinds", []),
        (RuntimeError("INTERNAL: capture"), 3, "the probes of jit_wave failed: INTERNAL", [7]),
        (RuntimeError("RESOURCE_EXHAUSTED"), 2, "jit_wave is no longer recorded: RESOURCE", [1]),
    ],
)
def test_a_step_that_our_build_fails_is_taken_by_a_plainer_one(
    error, launch, warning, recorded, monkeypatch
):
    step = wave()
    failing_launches(monkeypatch, error, [launch])
    results, profile = traced(step, X)
    np.testing.assert_array_equal(np.array(results), [step(X)] * 7)
    assert any(warning in it for it in profile.warnings), profile.warnings
    assert [it["count"] for it in profile.steps()] == recorded


@pytest.mark.parametrize("kind", ["pure", "effects", "donation"])
def test_a_step_that_fails_after_its_launch_is_taken_again_only_if_nothing_could_tell(
    kind, monkeypatch
):
    calls, errors = [], [RuntimeError("INTERNAL: late")]

    def step(x):
        if kind == "effects":
            jax.debug.callback(lambda: calls.append(1))
        return jnp.sin(x) * 2

    def wait(_, results, patience):
        jax.block_until_ready(results)
        if errors:
            raise errors.pop()
        return True

    if kind == "donation" and not Host().keeps_donation():
        pytest.skip("JAX 0.10 loses donation in a rewrite")
    monkeypatch.setattr(Host, "wait", wait)
    step = jax.jit(step, donate_argnums=0 if kind == "donation" else ())
    _, profile = traced(lambda: step(jax.device_put(X)), calls=3)
    jax.effects_barrier()
    (warning,) = faults(profile)
    assert "no longer recorded" in warning and "INTERNAL: late" in warning
    assert ("could not be taken again" in warning) == (kind != "pure")
    assert len(calls) == (3 if kind == "effects" else 0)


def test_a_failure_of_the_program_itself_is_raised_and_its_callback_runs_once():
    calls = []

    def refuse(x):
        calls.append(1)
        raise ValueError("refused")

    step = jax.jit(lambda x: jnp.sin(jax.pure_callback(refuse, x, x)))
    with pytest.raises(Exception, match="refused"), hloprof.trace() as profile:
        step(X).block_until_ready()
    assert len(calls) == 1
    assert not any("no longer recorded" in it for it in profile.warnings)


def spoil(monkeypatch, pattern, replacement):
    """As a pass after the hook would."""
    parse = _hook.text_to_proto
    monkeypatch.setattr(_hook, "text_to_proto", lambda it: parse(re.sub(pattern, replacement, it)))


def test_an_op_that_xla_changes_after_the_hook_is_warned_of(monkeypatch):
    step = wave()
    name = re.search(r"ROOT %(\S+) = .* fusion\(", step.lower(X).compile().as_text())[1]
    spoil(monkeypatch, rf"%{name}(?=[ ,)]|\.run)", f"%{name}.remat")
    (warning,) = faults(traced(step, X, mode="stamp")[1])
    assert re.search(rf"it added {name}\.remat\S*; dropped {name}\b", warning)


def test_a_build_that_puts_a_result_elsewhere_never_runs(monkeypatch):
    host = jax.sharding.SingleDeviceSharding(jax.devices()[0], memory_kind="pinned_host")
    step = jax.jit(lambda x: jnp.sin(x) * 2, out_shardings=host)
    spoil(monkeypatch, r":S\(5\)", "")
    results, profile = traced(step, X, mode="stamp")
    assert {it.sharding.memory_kind for it in results} == {"pinned_host"}
    assert "was left alone, as stamp mode failed" in profile.warnings[0]

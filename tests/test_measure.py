import inspect
import os
import re
import threading
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import hloprof
from common import SAMPLES, faults
from hloprof import _hook
from hloprof._jax_private.launching import Launcher
from workloads import WORKLOADS

on_cpu = pytest.mark.skipif(jax.default_backend() != "cpu", reason="about XLA:CPU's own modules")
keeps_donation = jax.__version_info__ >= (0, 11)
X = np.linspace(-1, 1, 4096, dtype=np.float32)


def kernels(profile):
    return [row for row in profile.rows() if row["fusion"] is None]


def only(rows, **wanted):
    (found,) = [row for row in rows if wanted.items() <= row.items()]
    return found


@pytest.mark.parametrize("name", ["gpt2_forward", "scan_rnn", "convnet", "sampling", "planted"])
@pytest.mark.sampled(4)
def test_stamps_leave_results_unchanged_and_names_are_the_users(name):
    function, arguments = WORKLOADS[name]()
    if name == "convnet" and jax.default_backend() == "cpu":  # Its whole batch is slow there.
        arguments = arguments[0], arguments[1][:4]
    plain = jax.jit(function).lower(*arguments).compile()
    result, profile = hloprof.measure(function, "stamp", iterations=1, warmup=1)(*arguments)
    jax.tree.map(np.testing.assert_array_equal, result, plain(*arguments))
    assert {row["name"] for row in profile.rows()} <= set(re.findall(r"%(\S+) = ", plain.as_text()))
    assert all(row["time_us"] is not None for row in kernels(profile) if row["count"])
    assert faults(profile) == []


@pytest.mark.skipif(not os.environ.get("HLOPROF_ALL"), reason="slow: set HLOPROF_ALL=1")
def test_a_training_step_is_unchanged():
    function, arguments = WORKLOADS["gpt2_train"](layers=1, batch=1, length=8)
    result, _ = hloprof.measure(function, "stamp", iterations=1, warmup=1)(*arguments)
    jax.tree.map(np.testing.assert_array_equal, result, jax.jit(function)(*arguments))


@on_cpu
@pytest.mark.parametrize("ops", [None, ["tan.*", "neg.*"]])
def test_an_expensive_op_gets_the_time_and_its_neighbours_do_not(ops):
    def chain(x, y):
        before = jnp.sort(x[:8])
        slow = jnp.tan(jnp.tile(x, 64) * before[0] * 1e9)
        return slow, jnp.sort(slow[:8]), -y  # Nothing orders the last op against the slow one.

    _, profile = hloprof.measure(chain, "stamp", ops)(X, X)
    slow, *neighbours = kernels(profile)
    assert slow["shape"].startswith(f"f32[{64 * X.size}]")
    assert only(profile.rows(), opcode="tan", fusion=slow["name"])
    assert slow["share"] > 0.8
    assert len(neighbours) >= (1 if ops else 3)
    assert all(row["time_us"] < slow["time_us"] / 20 for row in neighbours)


@on_cpu
def test_a_loops_body_counts_each_trip_and_its_branches_add_up():
    function, arguments = WORKLOADS["scan_rnn"]()
    _, profile = hloprof.measure(function, "stamp", iterations=3)(*arguments)
    rows = kernels(profile)
    loop, branch = only(rows, opcode="while"), only(rows, opcode="conditional")
    body = [row for row in rows if row["parent"] == loop["name"] and "/cond/lt" not in str(row)]
    assert len(body) > 5
    assert {row["count"] for row in body} == {64 * 3}
    taken = int((arguments[2][:, 0, 0] > 0).sum())
    counts = sorted(row["count"] for row in rows if row["parent"] == branch["name"])
    assert counts == sorted([taken * 3, (64 - taken) * 3])
    assert loop["count"] == 3
    assert loop["time_us"] < loop["span_us"] / 2


@pytest.mark.skipif(jax.default_backend() != "gpu", reason="only a GPU waits for the host")
@pytest.mark.timed
def test_a_convolution_holds_no_wait_for_the_host():
    function, arguments = WORKLOADS["convnet"]()
    _, profile = hloprof.measure(function, "stamp")(*arguments)
    calls = [row for row in profile.rows() if row["opcode"] == "custom-call"]
    assert calls
    assert [row["note"] for row in calls] == [None] * len(calls)
    (step,) = profile.steps()
    assert step["added_us"] > 0
    assert step["sm_clock_mhz"] > 100


@pytest.mark.skipif(
    not getattr(jax.devices()[0], "compute_capability", "").startswith("9."),
    reason="the long launch gap is known only on Hopper",
)
@pytest.mark.timed
def test_many_launches_before_it_do_not_lengthen_the_calibration(python):
    script = f"""
        import sys, jax, hloprof
        def shortest_us(function, *arguments):
            profile = hloprof.measure(function, "stamp")(*arguments)[1]
            return profile.devices[0]["calibration"]["shortest_us"]
        print(shortest_us(lambda x: x + 1, 1.0))
        sys.path.append({str(SAMPLES)!r})
        function, arguments = __import__("workloads").sampling()
        step = jax.jit(function)
        jax.block_until_ready([step(*arguments) for _ in range(200)])
        print(shortest_us(step, *arguments))
    """
    fresh_us, later_us = map(float, python(script).stdout.split())
    assert later_us == pytest.approx(fresh_us, abs=0.1)


def test_a_branch_never_taken_counts_zero_and_has_no_time():
    def branchy(x):
        return jax.lax.cond(x[0] < 0, lambda: jnp.sort(x * 2), lambda: jnp.sort(jnp.cos(x)))

    _, profile = hloprof.measure(branchy, "stamp")(np.tile(X, 64))
    fusion = profile[only(profile.rows(), opcode="cosine")["fusion"]]
    assert (fusion["count"], fusion["time_us"], fusion["note"]) == (0, None, "never ran")


@on_cpu
def test_a_loop_compiled_into_one_kernel_is_timed_whole_and_says_so():
    def tiny(x):
        return jax.lax.fori_loop(0, 10, lambda _, x: jnp.sin(x), x)

    result, profile = hloprof.measure(tiny, "split")(1.0)
    assert result == jax.jit(tiny)(1.0)
    assert only(kernels(profile), opcode="call")["time_us"] > 0
    sine = only(profile.rows(), opcode="sine")
    assert (sine["count"], sine["alone_us"]) == (None, None)
    assert "one kernel" in sine["note"]


def test_rows_name_the_scope_and_the_source_line():
    def scoped(x):
        with jax.named_scope("block"):
            y = jnp.exp(x)
        return jnp.sin(y)

    _, profile = hloprof.measure(scoped, "split")(X)
    line = inspect.getsourcelines(scoped)[1]
    exp, sine = (only(profile.rows(), opcode=opcode) for opcode in ("exponential", "sine"))
    assert (exp["scope"], exp["source"]) == ("jit(scoped)/block/exp", f"{__file__}:{line + 2}")
    assert sine["source"] == f"{__file__}:{line + 3}"
    assert (exp["module"], exp["shape"], exp["self_us"]) == ("jit_scoped", "f32[4096]{0}", None)


def test_a_jitted_function_is_measured_each_time_and_stays_plain():
    f = jax.jit(lambda x: x * 2)
    f(X)
    for iterations in (2, 5):
        _, profile = hloprof.measure(f, "stamp", iterations=iterations)(X)
        assert [row["count"] for row in kernels(profile)] == [iterations]
    assert "hloprof_stamp" not in f.lower(X).compile().as_text()


def test_the_function_is_traced_once():
    traces = []
    hloprof.measure(lambda x: traces.append(x.shape) or -x, "stamp")(X)
    assert traces == [X.shape]


def test_static_keyword_and_donated_arguments():
    @partial(jax.jit, static_argnums=1, donate_argnums=0)
    def größe(x, how, *, offset):
        return getattr(jnp, how)(x) + offset

    x = jnp.array(X)
    result, profile = hloprof.measure(größe, "stamp")(x, "abs", offset=1.0)
    np.testing.assert_array_equal(result, np.abs(X) + 1)
    assert x.is_deleted() == keeps_donation
    assert kernels(profile)[0]["count"] == 20


def test_an_update_in_place_never_changes_an_array_that_is_still_the_callers():
    @partial(jax.jit, donate_argnums=0)
    def update(x, at):
        return jax.lax.dynamic_update_slice(x, x[:1] + 9, (at,))

    x = jnp.array(X)
    result, profile = hloprof.measure(update, "stamp")(x, 0)
    np.testing.assert_array_equal(result, [8, *X[1:]])
    assert x.is_deleted() or x[0] == X[0]
    assert len(profile.warnings) == (not keeps_donation)


@pytest.mark.parametrize("mode", ["stamp", "split"])
def test_large_constants_and_callbacks_survive(mode):
    calls = []

    def f(x):
        jax.debug.callback(calls.append, x[0], ordered=True)
        return jax.pure_callback(np.negative, jax.ShapeDtypeStruct(X.shape, X.dtype), x * X)

    result, profile = hloprof.measure(f, mode, iterations=2, warmup=1)(X)
    np.testing.assert_array_equal(result, -(X * X))
    assert (len(calls), faults(profile)) == (3, [])


@pytest.mark.parametrize(
    "dtype", ["float8_e4m3fn", "float8_e5m2", "float16", "bfloat16", "float32", "float64", "uint64"]
)
def test_constants_keep_their_bits(dtype):
    """Every pattern of the top 16 bits: denormals, negative zero, infinities and NaNs."""
    width = 8 * jnp.dtype(dtype).itemsize
    top = np.arange(2 ** min(width, 16), dtype=f"uint{width}") << max(width - 16, 0)
    constant = np.concatenate([top, top | 1, ~top]).view(jnp.dtype(dtype))
    with jax.enable_x64(True):
        f = jax.jit(lambda x: (-x, jnp.asarray(constant)))
        (_, found), profile = hloprof.measure(f, "stamp", iterations=1, warmup=1)(X)
        expected = f(X)[1]
    if f"[{constant.size}]{{0}} constant(" not in profile.hlo():
        pytest.skip("this JAX passes large constants as arguments")
    assert faults(profile) == []
    np.testing.assert_array_equal(*(np.asarray(a).view(top.dtype) for a in (found, expected)))


def test_a_ref_is_written_once_and_only_the_function_is_timed():
    def bump(ref):
        ref[...] += 1

    ref = jax.new_ref(jnp.zeros(1 << 20))
    _, profile = hloprof.measure(bump, "stamp")(ref)
    assert ref[0] == 1
    assert {(row["module"], row["count"]) for row in profile.rows()} == {("jit_bump", 20)}


def test_what_cannot_be_measured_is_refused():
    with pytest.raises(TypeError, match="outside jit"):
        jax.jit(hloprof.measure(jnp.sin))(X)


def test_threads_that_measure_functions_of_one_name_do_not_mix():
    found = {}

    def work(op, iterations):
        _, profile = hloprof.measure(lambda x: op(x), "stamp", iterations=iterations)(X)
        found[iterations] = {(row["opcode"], row["count"]) for row in profile.rows()}

    threads = [threading.Thread(target=work, args=a) for a in [(jnp.sin, 7), (jnp.cos, 9)]]
    for step in ("start", "join"):
        for thread in threads:
            getattr(thread, step)()
    assert found == {7: {("fusion", 7), ("sine", 7)}, 9: {("fusion", 9), ("cosine", 9)}}


def test_no_sample_is_an_error_that_says_why():
    with pytest.raises(hloprof.HloprofError, match=r"no sample.*no op matches `nope\*`"):
        hloprof.measure(jnp.sin, ops="nope*")(X)
    _, profile = hloprof.measure(jnp.sin, ops=["nope", "sin*"])(X)
    assert profile.warnings == ["no op matches `nope`"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"mode": "fast"}, "stamp, split, probe"),
        ({"ops": ["a["]}, "a\\["),
        ({"iterations": 0}, "0"),
    ],
)
def test_wrong_options_are_refused_at_once(options, message):
    with pytest.raises(ValueError, match=message):
        hloprof.measure(jnp.sin, **options)


def test_a_rewrite_that_xla_rejects_gives_way_to_a_plainer_one(monkeypatch):
    real = _hook.text_to_proto
    spoil = partial(re.sub, r"(\.op = \S+) sine\(", r"\1 is-finite(")
    monkeypatch.setattr(_hook, "text_to_proto", lambda text: real(spoil(text)))
    result, profile = hloprof.measure(lambda x: jnp.sin(x) * 2, "split")(X)
    np.testing.assert_allclose(result, np.sin(X) * 2, atol=1e-6)
    (warning,) = profile.warnings
    assert "was profiled in stamp mode, as split mode failed" in warning
    assert only(profile.rows(), opcode="sine")["alone_us"] is None


def test_a_saved_profile_opens_whole(tmp_path):
    _, profile = hloprof.measure(lambda x: jnp.sin(x) * 2, "split")(X)
    profile.save(tmp_path / "p.hloprof")
    loaded = hloprof.load(tmp_path / "p.hloprof")
    assert (loaded.rows(), str(loaded), loaded.hlo()) == (
        profile.rows(),
        str(profile),
        profile.hlo(),
    )
    assert "absent" not in loaded
    with pytest.raises(KeyError):
        loaded["absent"]
    with pytest.raises(hloprof.HloprofError, match=r"cannot write .*missing"):
        profile.save(tmp_path / "missing" / "p.hloprof")


def test_kernel_details_that_cannot_be_had_cost_nothing_else(monkeypatch, tmp_path):
    def measured():
        f = hloprof.measure(lambda x: jnp.tanh(x), "stamp", iterations=3, kernel_details=True)
        _, profile = f(jnp.ones(8))
        assert profile.steps()[0]["count"] == 3
        return profile

    if jax.default_backend() == "cpu":
        assert "need a GPU" in measured().warnings[0]
        describe = Launcher.describe
        monkeypatch.setattr(Launcher, "describe", lambda it: describe(it) | {"platform": "cuda"})
        assert "the trace has no GPU events" in measured().warnings[0]
    else:
        assert measured().rows()[0]["kernel_details"][0]["registers"] > 0
    with jax.profiler.trace(tmp_path):
        assert "own jax.profiler trace was running" in measured().warnings[0]
    assert list(tmp_path.rglob("*.xplane.pb"))

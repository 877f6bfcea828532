import json
import re
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import awkward
import hloprof
from common import faults
from hloprof import _hook
from workloads import WORKLOADS

X = np.random.default_rng(0).standard_normal((1024, 1024), np.float32)
if jax.default_backend() != "cpu":
    X = np.tile(X, (4, 4))  # Or every kernel would be bound by its launch.
JOB = """
    import sys, jax, jax.numpy as jnp
    calls = []
    def step(x):
        if "effect" in sys.argv:
            jax.debug.callback(lambda: calls.append(1))
        return jnp.tan(x * 1e9) + x
    step, x = jax.jit(step), jnp.linspace(1, 2, 1 << 18)
    results = {step(x).tobytes() for _ in range(int(sys.argv[1]))}
    jax.effects_barrier()
    import atexit
    atexit.register(lambda: print(len(results), "result,", len(calls), "callbacks"))
"""


def probe(function, *arguments, **options):
    options = {"budget": 10_000} | options  # On a busy machine the default affords fewer copies.
    result, profile = hloprof.measure(function, iterations=2, warmup=1, **options)(*arguments)
    assert all("without donation" in warning for warning in profile.warnings)
    fused = [row for row in profile.rows() if row["fusion"]]
    assert all(row["self_us"] is not None or row["note"] for row in fused)
    assert not any("would not compile" in (row["note"] or "") for row in fused)
    return result, profile


def by_opcode(rows, opcode):
    return [row for row in rows if row["opcode"] == opcode]


@pytest.mark.timed
def test_the_planted_op_is_found_by_default_and_the_multiply_that_makes_it_expensive_is_not():
    function, _ = WORKLOADS["planted"]()
    result, profile = hloprof.measure(function)(X, X.T.copy())
    np.testing.assert_array_equal(result, jax.jit(function)(X, X.T.copy()))
    rows = profile.rows()
    (tan,) = by_opcode(rows, "tan")
    assert tan["self_us"] > 0.8 * sum(row["self_us"] or 0 for row in rows)
    (multiply,) = [row for row in rows if row["dominator"] == tan["name"]]
    assert multiply["inclusive_us"] < 0.2 * tan["self_us"]
    assert (profile[tan["fusion"]]["bound"], tan["count"]) == ("compute", 20)
    assert re.search(r"Findings:\n- `tan` at workloads\.py:\d+ .* µs kernel", str(profile))


@pytest.mark.parametrize("name", ["gpt2_forward", "scan_rnn", "convnet", "sampling"])
@pytest.mark.sampled(4)
def test_probes_leave_results_unchanged_and_names_are_the_users(name):
    function, arguments = WORKLOADS[name]()
    result, profile = probe(function, *arguments, budget=60)
    jax.tree.map(np.testing.assert_array_equal, result, jax.jit(function)(*arguments))
    assert {row["name"] for row in profile.rows()} <= set(re.findall(r"%(\S+) = ", profile.hlo()))
    assert any(row["self_us"] is not None for row in profile.rows())


@pytest.mark.parametrize(("case", "expected"), awkward.ALIASING)
def test_no_copy_writes_over_live_data(case, expected, stub_of_case):
    result, profile = probe(stub_of_case(case, expected), jnp.array(awkward.X))
    jax.tree.map(np.testing.assert_array_equal, result, expected)
    assert any(row["self_us"] is not None for row in profile.rows())


@pytest.mark.sampled(2)
@pytest.mark.parametrize("function", awkward.PROGRAMS)
def test_awkward_programs_keep_their_results(function):
    result, _ = probe(jax.jit(function, donate_argnums=0), jnp.array(awkward.INPUT))
    jax.tree.map(np.testing.assert_array_equal, result, jax.jit(function)(awkward.INPUT))


@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "int32", "uint8"])
def test_each_kind_of_op_gets_a_figure(dtype):
    def f(x, row, indices):
        chosen = jnp.where(x > row, x[indices], jnp.maximum(x, 2) * x)
        return chosen.T.astype(jnp.float32 if dtype != "float32" else jnp.int32)

    x = jnp.asarray(np.abs(X[:256, :256]) * 9, dtype)
    _, profile = probe(f, x, x[0], np.arange(256)[::-1])
    measured = {row["opcode"] for row in profile.rows() if row["self_us"] is not None}
    assert measured >= {
        "select",
        "compare",
        "gather",
        "maximum",
        "multiply",
        "convert",
        "broadcast",
    }
    assert measured & {"transpose", "copy"}


@pytest.mark.parametrize("padding", ["SAME", "VALID"])
@pytest.mark.parametrize("strides", [(1, 1), (2, 2)])
@pytest.mark.sampled(2)
def test_a_window_that_overlaps_its_neighbours_gets_a_figure(strides, padding):
    def f(x):
        return jax.lax.reduce_window(x, -jnp.inf, jax.lax.max, (3, 3), strides, padding)

    result, profile = probe(f, X[:255, :256])
    np.testing.assert_array_equal(result, f(X[:255, :256]))
    (window,) = by_opcode(profile.rows(), "reduce-window")
    assert window["marginal_us"] is not None


def test_the_budget_leaves_a_note_and_a_selection_lifts_it():
    _, profile = probe(jnp.tanh, X, budget=0)
    (tanh,) = by_opcode(profile.rows(), "tanh")
    assert tanh["self_us"] is None
    assert "outside the budget" in tanh["note"]
    assert "No fusion was probed" in str(profile)
    _, profile = probe(jnp.tanh, X, budget=0, ops="tanh*")
    assert by_opcode(profile.rows(), "tanh")[0]["self_us"] is not None


def spoil(monkeypatch, pattern, replacement):
    real, change = _hook.text_to_proto, partial(re.sub, pattern, replacement)
    monkeypatch.setattr(_hook, "text_to_proto", lambda text: real(change(text)))


def test_a_copy_that_xla_rejects_costs_only_its_own_figure(monkeypatch):
    # Only the copy that repeats `floor` has one with a number this high.
    spoil(monkeypatch, r"(\.body\.\d\d = \S+) floor\(", r"\1 is-finite(")
    function = jax.jit(lambda x: jnp.floor(jnp.tan(x * 1e9)))
    result, profile = hloprof.measure(function, iterations=2)(X)
    np.testing.assert_array_equal(result, function(X))
    (floor,), (tan,) = (by_opcode(profile.rows(), opcode) for opcode in ("floor", "tan"))
    assert (floor["self_us"], floor["note"]) == (
        None,
        "XLA would not compile the copy that measures it",
    )
    assert tan["self_us"] > 0
    assert faults(profile) == []


def test_when_all_probes_fail_the_kernel_times_survive(monkeypatch):
    spoil(monkeypatch, r"\.warm = ", ".warm = nonsense ")
    result, profile = hloprof.measure(lambda x: x * 2 + 1, iterations=2)(X)
    np.testing.assert_array_equal(result, X * 2 + 1)
    (warning,), fusion = profile.warnings, profile.rows()[0]
    assert warning.startswith("the probes of jit__lambda failed")
    assert (fusion["count"], fusion["base_us"]) == (2, None)
    assert "see the warning" in fusion["note"]


@pytest.mark.parametrize(
    ("arguments", "is_probed"),
    [(["1"], True), (["12"], True), (["5", "effect"], True), (["2", "effect"], False)],
)
@pytest.mark.sampled(6)
def test_each_call_of_a_job_runs_once_and_a_short_pure_job_is_probed_at_its_end(
    cli, arguments, is_probed
):
    ran, calls = cli("run", "-o", "p", "job.py", *arguments, script=JOB), int(arguments[0])
    assert ran.stdout.endswith(f"1 result, {calls * ('effect' in arguments)} callbacks\n"), ran
    rows = json.loads(cli("report", "p", "--format", "json").stdout)
    (tan,) = by_opcode(rows, "tan")
    assert (tan["count"], tan["self_us"] is not None) == (calls, is_probed)
    assert is_probed or "too few calls" in tan["note"]


def test_after_its_probes_a_job_returns_to_the_fast_path(cli):
    script = """
        import jax, jax.numpy as jnp
        from hloprof._recording import Recording
        jax.config.update("jax_cpu_enable_async_dispatch", False)
        slow, real = [], Recording.call
        Recording.call = lambda *args: slow.append(1) or real(*args)
        step, x = jax.jit(lambda x: jnp.sin(x) * 2), jnp.ones(99)
        counts = []
        # On a GPU, its stamps settle too.
        for calls in (10 if jax.default_backend() == "cpu" else 70, 10, 10):
            for _ in range(calls):
                step(x)
            counts.append(len(slow))
        assert 6 <= counts[0] == counts[2], counts
    """
    ran = cli("run", "-o", "p", "job.py", script=script)
    assert ran.returncode == 0, ran.stderr
    assert "Probes cover" in ran.stdout
    rows = json.loads(cli("report", "p", "--format", "json").stdout)
    assert by_opcode(rows, "sine")[0]["count"] == (30 if jax.default_backend() == "cpu" else 90)


def test_a_job_may_forbid_tracing_while_its_probes_are_due(cli):
    script = """
        import jax, jax.numpy as jnp, pytest
        step, x, other = jax.jit(lambda x: jnp.exp(x) * 2), jnp.ones(9), jnp.ones(8)
        step(x)
        with jax.no_tracing(True):
            step(x), step(x)
            pytest.raises(RuntimeError, step, other)
    """
    ran = cli("run", "job.py", script=script)
    assert ran.returncode == 0, ran.stderr


@pytest.mark.timed
def test_a_cheap_program_beside_an_expensive_one_gets_no_second_compile(cli):
    script = """
        import jax, jax.numpy as jnp
        costly = jax.jit(lambda x: jnp.tan(jnp.tan(x * 1e9) * 1e9))
        cheap = jax.jit(lambda x: jnp.cos(x))
        side = 2048 if jax.default_backend() == "cpu" else 16384
        x, small = jnp.ones((side, side)), jnp.ones(9)
        for _ in range(5):
            costly(x).block_until_ready(), cheap(small)
    """
    cli("run", "-o", "p", "job.py", script=script)
    rows = json.loads(cli("report", "p", "--format", "json").stdout)
    assert by_opcode(rows, "tan")[0]["self_us"] is not None
    assert "took too little of the time" in by_opcode(rows, "cosine")[0]["note"]


def test_a_loop_is_run_again_only_on_the_values_that_it_had(cli):
    script = """
        import jax, numpy as np
        def count_up(x, limit):
            return jax.lax.while_loop(lambda x: x.max() < limit[0], lambda x: x + 1, x)
        x, small, large = jax.numpy.zeros(1 << 16), np.full(1, 3.0), np.full(4096, 3.0)
        for limit in (small, large):
            jax.jit(count_up)(x, limit).block_until_ready()
            limit[:] = np.inf
    """
    # Chosen ops are probed whatever their program's share, which one call leaves to chance.
    assert "Probes cover" in cli("run", "--op=*fusion*", "job.py", script=script).stdout


def test_an_interrupt_after_the_scripts_end_keeps_the_profile(cli):
    interrupting = """
    from hloprof import _hook
    def interrupted(*_):
        raise KeyboardInterrupt
    _hook.compile_rewritten = interrupted
    """
    ran = cli("run", "job.py", "1", script=JOB + interrupting)
    assert ran.returncode == 0, ran.stderr
    assert "jit_step on" in ran.stdout


def test_the_work_of_an_argmax_is_its_own_and_not_its_loads():
    (reduce,) = by_opcode(probe(lambda x: jnp.argmax(x[:64], 1), X)[1].rows(), "reduce")[:1]
    assert reduce["self_us"] is not None, reduce["note"]


def test_the_newest_opcodes_are_probed():
    def f(x):
        return jnp.exp2(x) + jnp.log2(jnp.abs(x)) + jax.lax.erf_inv(x / 9)

    result, profile = probe(f, X[:64])
    np.testing.assert_array_equal(result, jax.jit(f)(X[:64]))
    assert all(row["base_us"] is not None for row in by_opcode(profile.rows(), "fusion"))

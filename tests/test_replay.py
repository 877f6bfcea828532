import json
import os
import subprocess
import sys
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import hloprof
from awkward import ALIASING, CASES, X
from hloprof import _arrays

DUMPS = Path(__file__).parent.parent / "samples" / "dumps"
OLD = DUMPS / "flax_gpt2.jax-0.6.2.hlo"
TABLE = np.random.default_rng(0).standard_normal((50, 64), np.float32)
ROWS = np.arange(40, dtype=np.int32)[::-1].copy()
HEADER = "HloModule m, is_scheduled=true"
NEGATE = "f { p = f32[8]{0} parameter(0) ROOT n = f32[8]{0} negate(p) }"


def lookup(table, rows):
    return jnp.sin(table.at[rows].get(mode="fill")) * 2 + 1


@pytest.fixture
def replay(cli, tmp_path):
    """Replays a module's text, or a path, and gives the profile and the results."""

    def run(module, *arguments, inputs=None, has_results=True):
        if isinstance(module, str):
            (tmp_path / "m.hlo").write_text(module)
        if inputs is not None:
            positional, named = ((), inputs) if isinstance(inputs, dict) else (inputs, {})
            np.savez(tmp_path / "in.npz", *positional, **named)
            arguments += ("--inputs", "in.npz")
        path = "m.hlo" if isinstance(module, str) else module
        arguments += ("--results", "out.npz") if has_results else ()
        ran = cli("replay", path, "-o", "p", "--iterations=3", *arguments)
        assert ran.returncode == 0, ran.stderr
        results = np.load(tmp_path / "out.npz").values() if has_results else []
        return hloprof.load(tmp_path / "p"), list(results)

    return run


@pytest.fixture(scope="module")
def optimized():
    return jax.jit(lookup).lower(TABLE, ROWS).compile().as_text()


def said(profile, words):
    return any(words in warning for warning in profile.warnings)


def row_of(profile, opcode):
    return next(row for row in profile.rows() if row["opcode"] == opcode)


def test_generated_inputs_are_seeded_and_in_range(replay, optimized):
    runs = [replay(optimized, "--mode=stamp", f"--seed={seed}") for seed in (1, 1, 2)]
    (profile, (first,)), (_, (again,)), (_, (other,)) = runs
    assert np.isfinite(first).all()  # A row outside the table would be NaN.
    assert np.array_equal(first, again) and not np.array_equal(first, other)
    assert "inputs were generated (seed 1)" in str(profile)
    assert profile.hlo() == optimized and row_of(profile, "fusion")["count"] == 3


@pytest.mark.parametrize("mode", ["probe", "split"])
def test_given_inputs_give_the_functions_result(replay, optimized, mode):
    inputs = {"rows": ROWS, "table": TABLE} if mode == "probe" else (TABLE, ROWS.astype(np.int64))
    profile, (result,) = replay(optimized, f"--mode={mode}", inputs=inputs)
    np.testing.assert_allclose(result, lookup(jnp.asarray(TABLE), ROWS), rtol=1e-5, atol=1e-6)
    assert row_of(profile, "sine")["self_us" if mode == "probe" else "alone_us"] is not None
    assert not said(profile, "generated")


@pytest.mark.parametrize("mode", ["stamp", "probe", "split"])
@pytest.mark.sampled(2)
def test_an_instrumented_module_replays_as_it_was_made(cli, replay, tmp_path, optimized, mode):
    (tmp_path / "plain.hlo").write_text(optimized)
    cli("instrument", "plain.hlo", f"--mode={mode}", "--target=gpu", "--op=sin*", "-o", "i.hlo")
    profile, (result,) = replay(tmp_path / "i.hlo", inputs=(TABLE, ROWS))
    np.testing.assert_allclose(result, lookup(jnp.asarray(TABLE), ROWS), rtol=1e-5, atol=1e-6)
    assert f"{mode} mode" in str(profile) and profile.hlo() == optimized


@pytest.mark.sampled(2)
@pytest.mark.parametrize(("mode", "field"), [("probe", "self_us"), ("split", "alone_us")])
def test_one_op_of_an_old_dump(replay, mode, field):
    profile, (result,) = replay(OLD, "--op=add.3.3", f"--mode={mode}")
    assert profile["add.3.3"][field] is not None and result.shape == (2, 128, 768)
    assert [row["name"] for row in profile.rows() if not row["fusion"]] == [
        "loop_multiply_fusion.1"
    ]
    assert said(profile, "cut out")


def test_an_unoptimized_module_goes_through_the_optimizer(replay):
    text = jax.jit(lookup).lower(TABLE, ROWS).as_text("hlo")
    profile, (result,) = replay(text, "--mode=stamp", inputs=(TABLE, ROWS))
    np.testing.assert_allclose(result, lookup(jnp.asarray(TABLE), ROWS), rtol=1e-5, atol=1e-6)
    assert row_of(profile, "sine")["fusion"] and said(profile, "not optimized")


def test_an_unoptimized_module_keeps_the_kernels_that_run(replay):
    text = 'e { x = f32[8] parameter(0) c = f32[8] custom-call(x), custom_call_target="gone" '
    profile, _ = replay(text + "y = f32[8] tan(c) }", "--mode=stamp", has_results=False)
    assert row_of(profile, "fusion")["count"] and "gone" in row_of(profile, "custom-call")["note"]


def test_a_dump_folder(cli, replay, tmp_path):
    job = "import jax, numpy as np; jax.jit(lambda x: jax.numpy.tan(x) + 1)(np.ones(999, 'f'))"
    environment = {"XLA_FLAGS": f"--xla_dump_to={tmp_path}/d", "XLA_PYTHON_CLIENT_PREALLOCATE": "0"}
    subprocess.run([sys.executable, "-c", job], env=os.environ | environment, check=True)
    profile, _ = replay(tmp_path / "d", "--mode=stamp", "--op=tan*")
    assert row_of(profile, "tan")["fusion"]
    assert json.loads(cli("ops", "d", "--op=tan*", "--format=json").stdout)


def test_layouts_tuples_and_tokens_are_honoured(replay):
    """The bitcast shows the order of the bytes."""
    text = f"""{HEADER}
        f {{ p = f32[6]{{0}} parameter(0) ROOT n = f32[6]{{0}} negate(p) }}
        ENTRY e {{
          k = token[] parameter(0)
          t = (f32[2,3]{{0,1}}) parameter(1)
          flat = f32[6]{{0}} bitcast(t#0)
          y = f32[6]{{0}} fusion(flat), kind=kLoop, calls=f
          z = f32[3,2]{{0,1}} bitcast(y)
          ROOT r = (token[], f32[3,2]{{0,1}}) tuple(k, z)
        }}"""
    x = np.arange(6, dtype=np.float32).reshape(2, 3)
    _, (result,) = replay(text, inputs=[x])
    np.testing.assert_array_equal(result, -x.ravel("F").reshape((3, 2), order="F"))


@pytest.mark.sampled(2)
@pytest.mark.parametrize(("case", "expected"), ALIASING)
def test_every_step_gets_the_same_donated_input(replay, case, expected):
    profile, results = replay(CASES / f"{case}.hlo", "--mode=stamp", inputs=[X])
    np.testing.assert_array_equal(np.stack(results), np.reshape(expected, (-1, 8)))
    is_copied = case.startswith("donated") and jax.__version_info__ < (0, 11)
    assert said(profile, "cannot donate") == is_copied and not said(profile, "run whole")
    assert not any(row["name"].startswith("hloprof") for row in profile.rows())


def test_what_no_longer_compiles_is_listed_and_the_rest_runs(replay):
    """XLA:CPU aborts on `crash`, and refuses `gone`."""
    text = f"""{HEADER}
        f {{ p = f32[8]{{0}} parameter(0) ROOT n = f32[8]{{0}} negate(p) }}
        g {{ q = f32[8]{{0}} parameter(0) ROOT a = f32[8]{{0}} abs(q) }}
        ENTRY e {{
          x = f32[8]{{0}} parameter(0)
          first = f32[8]{{0}} fusion(x), kind=kLoop, calls=f
          gone = f32[8]{{0}} custom-call(first), custom_call_target="__cublas$gone"
          crash = f32[8]{{0}} fusion(gone), kind=kLoop, calls={{
            r = f32[8]{{0}} parameter(0) c = f32[8]{{0}} custom-call(r), custom_call_target="x" }}
          ROOT last = f32[8]{{0}} fusion(crash), kind=kLoop, calls=g
        }}"""
    profile, _ = replay(text, "--mode=stamp", has_results=False)
    assert profile["first"]["count"] == profile["last"]["count"] == 3
    assert profile["gone"]["time_us"] is None and "__cublas$gone" in profile["gone"]["note"]
    assert "XLA crashed" in profile["crash"]["note"] or jax.default_backend() != "cpu"
    assert said(profile, "2 of 4 kernels were not replayed: gone, crash")


def test_a_module_for_two_devices(replay):
    text = f"""{HEADER}, num_partitions=2
        {NEGATE}
        sum {{ a = f32[] parameter(0) b = f32[] parameter(1) ROOT c = f32[] add(a, b) }}
        ENTRY e {{
          x = f32[8]{{0}} parameter(0)
          y = f32[8]{{0}} fusion(x), kind=kLoop, calls=f
          ROOT all = f32[8]{{0}} all-reduce(y), channel_id=1, replica_groups={{{{0,1}}}},
            use_global_device_ids=true, to_apply=sum
        }}"""
    if jax.default_backend() == "cpu" or jax.device_count() > 1:
        profile, (result,) = replay(text, "--mode=stamp", inputs=[X])
        np.testing.assert_array_equal(result, -2 * X)
        assert len({row["device"] for row in profile.rows()}) == 2
    else:
        profile, _ = replay(text, "--mode=stamp", has_results=False)
        assert "needs other devices" in profile["all"]["note"]


@pytest.mark.skipif(jax.default_backend() != "cpu", reason="needs two devices")
@pytest.mark.parametrize("partitions", [2, 1])
def test_an_unoptimized_module_with_shardings(replay, partitions):
    text = f"""HloModule m{", num_partitions=2" * (partitions - 1)}
        sum {{ a = f32[] parameter(0) b = f32[] parameter(1) ROOT c = f32[] add(a, b) }}
        ENTRY e {{
          x = f32[64] parameter(0), sharding={{devices=[2]<=[2]}}
          ROOT r = f32[] reduce(x, f32[] constant(0)), dimensions={{0}}, to_apply=sum
        }}"""
    profile, _ = replay(text, "--mode=stamp")
    assert any(row["opcode"] == "all-reduce" for row in profile.rows()) == (partitions == 2)
    assert said(profile, "on one device") == (partitions == 1)


def test_linear_algebra_runs(replay):
    square = np.eye(9, dtype=np.float32) * 4
    text = jax.jit(jnp.linalg.cholesky).lower(square).compile().as_text()
    np.testing.assert_allclose(replay(text, "--mode=stamp", inputs=[square])[1][0], square / 2)


def test_a_callback_is_left_out_and_leaves_no_results(cli, replay, tmp_path):
    def noisy(x):
        jax.debug.print("{}", x)
        return jnp.sin(x)

    text = jax.jit(noisy).lower(X).compile().as_text()
    profile, _ = replay(text, "--mode=stamp", has_results=False)
    assert "needs the program" in row_of(profile, "custom-call")["note"]
    refused = cli("replay", "m.hlo", "--results", "r.npz")
    assert "no results" in refused.stderr and not (tmp_path / "r.npz").exists()


def test_elided_constants_run_only_when_allowed(cli, replay):
    text = f"""{HEADER} f {{ p = f32[99] parameter(0) ROOT n = f32[99] negate(p) }}
        ENTRY e {{ c = f32[99] constant({{...}})
          ROOT y = f32[99] fusion(c), kind=kLoop, calls=f }}"""
    refused = cli("replay", "-", stdin=text)
    assert refused.returncode == 1 and "--xla_dump_large_constants" in refused.stderr
    assert said(replay(text, "--allow-elided-constants")[0], "made-up values")


@pytest.mark.sampled(2)
@pytest.mark.parametrize(
    ("module", "arguments", "cause"),
    [
        (OLD, ["--op=add.33"], "no op matches `add.33` (nearest: `add.3.3`"),
        (OLD, ["--inputs", OLD], "is not an .npz file"),
        ("e { x = f32[2] parameter(0) y = f32[3] abs(x) }", [], "cannot optimize it"),
        ("e { x = f32[] parameter(1) y = f32[] abs(x) }", [], "should be parameter 0"),
        (f"{HEADER} ENTRY e {{ x = f32[] no-such-op() }}", [], "no-such-op"),
    ],
)
def test_a_failure_names_its_cause_and_writes_nothing(cli, tmp_path, module, arguments, cause):
    path, text = ("-", module) if isinstance(module, str) else (module, None)
    ran = cli("replay", path, "-o", "p", *arguments, stdin=text)
    assert (ran.returncode, ran.stdout) == (1, "") and not (tmp_path / "p").exists()
    assert cause in ran.stderr and "Traceback" not in ran.stderr


def an_input(element_type, sizes, name="x.1", below=None, is_positive=False):
    array = {"element_type": element_type, "sizes": sizes}
    return {"name": name, "array": array, "need": {"below": below, "is_positive": is_positive}}


def generated(*arguments, **needs):
    return _arrays.generate(an_input(*arguments, **needs), 0)


@pytest.mark.parametrize(
    "kind", ["pred", "s4", "u8", "s64", "u64", "bf16", "f16", "f64", "f8e4m3fn", "f8e8m0fnu", "c64"]
)
def test_every_element_type_is_generated(kind):
    for sizes in ([], [0], [3, 400]):
        values = generated(kind, sizes)
        assert list(values.shape) == sizes and jnp.isfinite(values.astype(np.complex64)).all()
    assert len(np.unique(values.astype(np.complex64))) > 1


def test_generated_values_meet_their_needs():
    assert set(generated("s32", [999], below=3)) == {0, 1, 2}
    assert generated("s8", [999], below=9999).min() >= 0
    assert generated("f32", [999], is_positive=True).min() > 0


@pytest.mark.parametrize(
    ("kind", "arrays", "cause"),
    [
        ("f32", {"x": X[:3]}, "float32[3], does not fit"),
        ("f16", {"x": X.astype(jnp.bfloat16)}, "does not fit"),
        ("f32", {"x": X * 1j}, "complex64[8], does not fit"),
        ("s32", {"x": X / 2}, "does not fit"),
        ("s8", {"x": np.full(8, 300)}, "does not fit"),
        ("f32", {"x": np.array([print] * 8)}, "cannot read"),
    ],
)
def test_a_wrong_file_of_inputs_is_refused(tmp_path, kind, arrays, cause):
    np.savez(tmp_path / "in.npz", **arrays)
    with pytest.raises(hloprof.HloprofError) as raised:
        _arrays.read(str(tmp_path / "in.npz"), "x", an_input(kind, [8]))
    assert cause in str(raised.value)


def test_bfloat16_survives_numpy(tmp_path):
    np.savez(tmp_path / "in.npz", x=X.astype(jnp.bfloat16))
    np.testing.assert_array_equal(
        _arrays.read(str(tmp_path / "in.npz"), "x", an_input("bf16", [8])), X
    )

"""`diff` on real edits: which ones get a verdict, and how their lines are matched."""

import jax
import jax.numpy as jnp
import pytest

import hloprof
from recorded import path_of

WIDTH, WORDS = 32, 101


def model(
    *,
    name="step",
    batch=8,
    words=WORDS,
    layers=2,
    dtype=jnp.float32,
    one_hot=False,
    top_k=False,
    tokens=1,
    donate=(),
    packed=False,
    more_results=False,
):
    def one(table, weights, ids):
        x = jax.nn.one_hot(ids, words, dtype=dtype) @ table if one_hot else table[ids]
        for w in weights:
            x = jnp.tanh(x @ w)
        logits = x @ table.T
        return (jax.lax.top_k(logits, 2)[1] if top_k else jnp.argsort(-logits))[:, 1]

    def step(table, weights, ids):
        if more_results:
            return one(table, weights, ids), table.sum(0)
        if tokens == 1:
            return one(table, weights, ids)
        return jax.lax.fori_loop(0, tokens, lambda _, ids: one(table, weights, ids), ids)

    step.__name__ = name
    weights = [jnp.ones((WIDTH, WIDTH), dtype) for _ in range(layers)]
    arguments = jnp.ones((words, WIDTH), dtype), jnp.stack(weights) if packed else weights
    return profile_of(jax.jit(step, donate_argnums=donate), *arguments, jnp.arange(batch))


def simulation(*, trips=16, unroll=1, size=256):
    def simulate(x):
        return jax.lax.scan(lambda x, _: (x + jnp.sin(x), None), x, length=trips, unroll=unroll)[0]

    return profile_of(simulate, jnp.ones(size))


def profile_of(f, *arguments):
    return hloprof.measure(f, mode="stamp", iterations=3, warmup=1)(*arguments)[1]


@pytest.fixture(scope="module")
def first():
    return {model: model(), simulation: simulation()}


@pytest.mark.parametrize(
    ("program", "edit", "doubt"),
    [
        (model, {"donate": 2, "top_k": True, "name": "renamed"}, None),
        (model, {"dtype": jnp.bfloat16, "words": 128}, None),
        (model, {"one_hot": True}, None),
        (model, {"packed": True, "more_results": True}, None),
        (simulation, {"unroll": 8}, None),
        (model, {"tokens": 8}, "8.0 times the matmul FLOPs"),
        (model, {"batch": 16}, "arguments differ in shape"),
        (model, {"layers": 4}, "arguments differ in shape"),
        (simulation, {"trips": 64}, "times the trips of a loop"),
        (simulation, {"size": 512}, "arguments differ in shape"),
    ],
    ids=lambda it: " ".join(it) if isinstance(it, dict) else "",
)
def test_only_the_same_work_gets_a_verdict(first, program, edit, doubt):
    edited = program(**edit)
    for diff in hloprof.diff(first[program], edited), hloprof.diff(edited, first[program]):
        (compared,) = diff.programs
        if doubt is None:
            assert compared["different_work"] is None
            assert compared["is_step_marked"] is not None
        else:
            assert doubt in compared["different_work"]
            assert compared["is_step_marked"] is None
            assert compared["saving"] is None
            assert "No verdict" in str(diff)
            assert "%" not in str(diff)


def test_the_gate_neither_passes_nor_calls_other_work_slower(first, cli, tmp_path):
    first[model].save(tmp_path / "one.hloprof")
    model(tokens=8, name="generate").save(tmp_path / "eight.hloprof")
    for files in ["one.hloprof", "eight.hloprof"], ["eight.hloprof", "one.hloprof"]:
        gated = cli("diff", *files, "--fail-above=5%")
        assert gated.returncode == 1
        assert "error: --fail-above cannot judge" in gated.stderr
        assert "slower" not in gated.stderr
    assert cli("diff", *files).returncode == 0


def test_a_finding_that_is_gone_has_its_real_saving_unless_the_work_differs():
    slow, tame, other = (hloprof.load(path_of(it)) for it in ("planted", "planted.tame", "gpt2"))
    (program,) = hloprof.diff(slow, tame).programs
    assert (program["findings"][0]["kind"], program["findings"][0]["fate"]) == (
        "arithmetic",
        "gone",
    )
    assert program["saving"]["real_us"] > 0
    (program,) = hloprof.diff(slow, other).programs
    assert (program["findings"][0]["fate"], program["saving"]) == ("gone", None)

"""A program that sets no scopes gets those of its call stack."""

import jax
import jax.numpy as jnp
import pytest

import hloprof

X = jnp.ones((16, 16))


def rotate(x):
    return jnp.sin(x) @ x


class Block:
    def __call__(self, x):
        return jnp.where(x > 0, jnp.einsum("ij,jk->ik", rotate(x), x), 0.0)


def loss(x):
    return jnp.tanh(Block()(Block()(x))).sum()


def profile_of(f):
    return hloprof.measure(f, mode="stamp", iterations=2, warmup=1)(X)[1]


def scopes(profile, **view):
    return {row["name"] for row in profile.rows(by="scope", **view)}


def test_functions_stand_in_for_scopes(tmp_path):
    profile = profile_of(lambda x: x - jax.grad(loss)(x))
    assert {"loss/Block", "loss/Block/rotate", "loss/Block/rotate/(backward)"} <= scopes(profile)
    assert scopes(profile, depth=1) <= {"loss", None}
    found = profile.rows(filter="block/rotate")
    assert "sine" in {row["opcode"] for row in found}
    assert "tanh" not in {row["opcode"] for row in found if row["fusion"]}
    profile.export(tmp_path / "page.html")
    assert '"path":"loss/Block/rotate"' in (tmp_path / "page.html").read_text()


def test_a_loop_does_not_repeat_its_callers_and_jaxs_own_names_are_no_scopes():
    def pick(key, x):
        return x + jnp.cumsum(x, 0) + jax.random.categorical(key, x)

    def generate(x):
        def body(x, i):
            return pick(jax.random.fold_in(jax.random.key(0), i), rotate(x)), None

        return jax.lax.scan(body, x @ x, jnp.arange(3))[0]

    assert {"body/rotate", "body/pick"} <= scopes(profile_of(generate))


def test_stacks_that_jax_cut_short_are_completed():
    def outer(x):
        return middle(x @ x)

    def middle(x):
        return rotate(x @ x)

    limit = jax.config.jax_traceback_in_locations_limit
    jax.config.update("jax_traceback_in_locations_limit", 2)
    try:
        assert {"middle", "middle/rotate"} <= scopes(profile_of(outer))
    finally:
        jax.config.update("jax_traceback_in_locations_limit", limit)


@pytest.mark.parametrize("name", ["head", "partly"])
def test_one_scope_of_the_users_keeps_the_stack_out(name):
    def partly(x):
        x = rotate(x)
        with jax.named_scope(name):
            return x @ x

    assert scopes(profile_of(partly)) == {name, None}


def test_flax_nnx_modules_are_scopes_without_flaxs_own_frames():
    nnx = pytest.importorskip("flax.nnx")

    class Mlp(nnx.Module):
        def __init__(self):
            self.up = nnx.Linear(16, 16, rngs=nnx.Rngs(0))

        def __call__(self, x):
            return nnx.gelu(self.up(x))

    model = Mlp()
    assert scopes(profile_of(lambda x: model(x) @ x)) == {"Mlp", None}

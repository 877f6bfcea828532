"""The peak that the schedule gives, against what XLA allocates."""

import json

import jax
import jax.numpy as jnp
import pytest

import hloprof
from common import xla_bytes

WIDTH = 256


def activations(weights, x):
    def loss(weights):
        y = x
        for w in weights:
            y = jnp.tanh(y @ w)
        return (y * y).sum()

    return jax.grad(loss)(weights)


def scanned(weights, x):
    return jax.grad(lambda ws: jax.lax.scan(lambda y, w: (jnp.tanh(y @ w), 0), x, ws)[0].sum())(
        jnp.stack(weights)
    )


def updated(weights, x):
    return [w.at[0].add(x[0]) for w in weights]


def branched(weights, x):
    return jax.lax.cond(x[0, 0] > 0, lambda: jnp.tanh(x @ x.T) @ x, lambda: x @ weights[0])


def arguments():
    return [jnp.ones((WIDTH, WIDTH)) for _ in range(4)], jnp.ones((4 * WIDTH, WIDTH))


def peak_of_dump(cli, compiled):
    ran = cli("memory", "-", "--format=json", stdin=compiled.as_text())
    assert ran.returncode == 0, ran.stderr
    return json.loads(ran.stdout)[0]["peak_bytes"]


@pytest.mark.parametrize(
    ("function", "donated"), [(activations, ()), (scanned, ()), (updated, 0), (branched, ())]
)
def test_a_dump_gives_xlas_peak(cli, function, donated):
    compiled = jax.jit(function, donate_argnums=donated).lower(*arguments()).compile()
    assert peak_of_dump(cli, compiled) == pytest.approx(xla_bytes(compiled), rel=0.1)


def test_a_profile_has_xlas_figure_and_the_lines_of_the_arrays():
    step = jax.jit(activations)
    _, profile = hloprof.measure(step, "stamp", iterations=1)(*arguments())
    assert profile.steps()[0]["peak_bytes"] == xla_bytes(step.lower(*arguments()).compile())
    largest = profile.rows(by="memory")[0]
    assert largest["code"] == "y = jnp.tanh(y @ w)" and largest["count"] >= 3

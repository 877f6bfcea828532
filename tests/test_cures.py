"""Runs the code that each finding suggests, and sets it against what it replaces."""

import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from common import ROOT

CURES = sorted(
    quoted or raw
    for path in (ROOT / "report/src/findings/causes").glob("*.rs")
    for quoted, raw in re.findall(r'code: Some\(\s*(?:"(.*?)"|r#"(.*?)"#),?\s*\)', path.read_text())
)


def normal(*shape, dtype=jnp.float32):
    return jnp.asarray(np.random.default_rng(sum(shape)).standard_normal(shape), dtype)


def ids():
    return jnp.array([5, 2, 0, 2])


def attention(cure):
    q, k, v = (normal(2, 128, 2, 64, dtype=jnp.bfloat16) * scale for scale in (0.5, 1, 0.25))
    scores = jnp.einsum("bqhd,bkhd->bhqk", q, k).astype(jnp.float32) / 8
    weights = jax.nn.softmax(jnp.where(jnp.tri(128, dtype=bool), scores, -1e9))
    on_this_device = {"cudnn": "xla"} if jax.default_backend() == "cpu" else {}
    found = cure(on_this_device, q=q, k=k, v=v, is_causal=True)
    return found, jnp.einsum("bhqk,bkhd->bqhd", weights, v)


def multi_dot(cure):
    a, b, c = normal(8, 2), normal(2, 8), normal(8, 3)
    return cure(a=a, b=b, c=c), a @ b @ c


def grouped_queries(cure):
    q, k = normal(2, 3, 4, 8), normal(2, 5, 3, 8)
    repeated = jnp.einsum("bhd,bshd->bhs", q.reshape(2, 12, 8), jnp.repeat(k, 4, 2))
    return cure(q=q, k=k).reshape(2, 12, 5), repeated


def layout(cure):
    q, k = normal(2, 3, 8), normal(2, 3, 5, 8)
    return cure(q=q, k=k), (q[:, :, None] @ k.swapaxes(2, 3))[:, :, 0]


def indexing(cure):
    return cure(table=normal(6, 3), ids=ids()), jax.nn.one_hot(ids(), 6) @ normal(6, 3)


def masked_sum(cure):
    x = normal(4, 6)
    return cure(x=x, labels=ids()), jnp.take_along_axis(x, ids()[:, None], -1)[:, 0]


def sparse_update(cure):
    table, rows = normal(6, 3), normal(4, 3)
    dense = jax.grad(lambda table: (table[ids()] * rows).sum())(table)
    return cure(table=table, ids=ids(), rate=0.5, row_gradients=rows), table - 0.5 * dense


def top_k(cure):
    return cure(x=normal(3, 9), k=2)[1], jnp.argsort(-normal(3, 9))[:, :2]


def argmax(cure):
    return cure(x=normal(3, 9)), jnp.argsort(normal(3, 9))[:, -1]


def last_row(cure):
    x, w = normal(2, 4, 3), normal(3, 5)
    return cure(x=x, w=w), (x @ w)[:, -1]


def jit_option(cure):
    return cure(step=lambda state: state + 1)(normal(3)), normal(3) + 1


def update_in_place(cure):
    cache, new = normal(2, 5), normal(2, 1)
    return cure(cache=cache, new=new, position=3, axis=1), jnp.where(jnp.arange(5) == 3, new, cache)


def cast(cure):
    x = normal(4, dtype=jnp.bfloat16)
    found = cure(x=x, scale=normal(4))
    assert found.dtype == x.dtype
    return found, x * normal(4)


def unrolling(cure):
    arguments = (lambda carry, x: (carry * 0.5 + x, carry), 0.0, normal(20))
    found = cure(**dict(zip(("body", "carry", "xs"), arguments, strict=True)))
    return found[1], jax.lax.scan(*arguments)[1]


def batching(cure):
    items = [normal(3), -normal(3)]
    return cure(f=jnp.max, items=items), jnp.array([item.max() for item in items])


def in_pieces(cure):
    return cure(f=jnp.max, xs=normal(3000, 2)), normal(3000, 2).max(1)


def sorted_segments(cure):
    order = jnp.argsort(ids())
    found = cure(values=normal(4)[order], ids=ids()[order], count=6)
    return found, jnp.zeros(6).at[ids()].add(normal(4))


def padding(cure):
    padded = cure(w=normal(2, 130))
    assert padded.shape == (2, 256)
    return padded[:, :130], normal(2, 130)


def precision(cure):
    a, b = normal(4, 3), normal(3, 2)
    return cure(a=a, b=b), jnp.matmul(a, b, precision="highest")


def checkpoint(cure):
    def f(x):
        return jnp.tanh(x @ x).sum()

    return jax.grad(cure(f=f))(normal(3, 3)), jax.grad(f)(normal(3, 3))


def loss(cure):
    x = normal(4, 6, dtype=jnp.bfloat16)
    return cure(x=x) - x[:, 0], -jax.nn.log_softmax(x.astype(jnp.float32))[:, 0]


CASES = {
    "dot_product_attention": attention,
    "multi_dot": multi_dot,
    "bkgd,": grouped_queries,
    "bhsd->": layout,
    r"table\[ids|float32\)\[ids|jnp.take": indexing,
    "== labels": masked_sum,
    "row_gradients": sparse_update,
    "top_k": top_k,
    "argmax": argmax,
    "@ w": last_row,
    "jax.jit": jit_option,
    "dynamic_update": update_in_place,
    "scale.astype": cast,
    "unroll": unrolling,
    "vmap": batching,
    "lax.map": in_pieces,
    "segment_sum": sorted_segments,
    "jnp.pad": padding,
    "Precision": precision,
    "checkpoint": checkpoint,
    "logsumexp": loss,
    "integer_pow": lambda cure: (cure(x=normal(5)), normal(5) ** 3.0),
    "remainder": lambda cure: (jnp.sin(cure(x=99 * normal(5))), jnp.sin(99 * normal(5))),
    "1 / scale": lambda cure: (cure(x=normal(5), scale=3.0), normal(5) / 3),
}


def test_every_cure_was_read():
    texts = [path.read_text() for path in (ROOT / "report/src/findings/causes").glob("*.rs")]
    assert len(CURES) == sum(text.count("code: Some") for text in texts) > 0


@pytest.mark.parametrize("code", CURES)
def test_a_cure_gives_what_it_replaces(code):
    def cure(replaced=None, **names):
        text = code
        for old, new in (replaced or {}).items():
            text = text.replace(old, new)
        return eval(text, {"jax": jax, "jnp": jnp, **names})

    (case,) = [case for pattern, case in CASES.items() if re.search(pattern, code)]
    found, expected = (np.asarray(it, np.float32) for it in case(cure))
    np.testing.assert_allclose(found, expected, rtol=0.02, atol=0.02)

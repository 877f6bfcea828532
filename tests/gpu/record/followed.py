"""A job of the outside folder, edited only as its findings advise, until they advise no more."""

import os
import shutil
from pathlib import Path

import hloprof
from gpu.record.jobs import run

MOST_ROUNDS = 3
# For a kind of finding that names a line with the given text: what to replace, and by what.
EDITS = {
    "decode": {
        ("recompile", "concatenate"): {
            'st["out"] = jnp.concatenate([st["out"], st["tok"][:, None]], 1)': (
                'out.append(st["tok"])'
            ),
            "def chunk(c):": "out = []\ndef chunk(c):",
        },
        ("donation", "kc"): {"@jax.jit\n": "@jax.jit(donate_argnums=(1, 2))\n"},
        ("sort", "argsort"): {
            "order = jnp.argsort(-logits, -1)": "srt, order = jax.lax.top_k(logits, 64)",
            "    srt = jnp.take_along_axis(logits, order, -1)\n": "",
        },
        ("blocking_read", "bool("): {"if bool(": "if i == N - 1 and bool("},
        ("eager", "random.split"): {
            '        st["key"], sub = jax.random.split(st["key"])\n': "",
            "c * N + i, sub)": 'c * N + i, st["key"])',
            "sample(key, logits)\n": "sample(jax.random.fold_in(key, pos), logits)\n",
        },
    },
    "llama": {
        ("host_work", "rng.choice"): {
            "np.stack([rng.choice(V, S + 1, p=p) for _ in range(B)])": (
                "rng.choice(V, (B, S + 1), p=p)"
            )
        },
        ("blocking_read", "float("): {
            "losses.append(float(train_step(model, opt, batch)))": (
                "losses.append(train_step(model, opt, batch))\n    if i: float(losses[-2])"
            )
        },
        ("attention", "einsum"): {
            '        sc = jnp.einsum("bqhd,bkhd->bhqk", q, k) / np.sqrt(D // H)\n': "",
            "w = jax.nn.softmax(jnp.where(jnp.tril(jnp.ones((S, S), bool)), sc, -1e30))": "",
            'jnp.einsum("bhqk,bkhd->bqhd", w, v)': (
                "jax.nn.dot_product_attention(q.astype(bf), k.astype(bf), v, is_causal=True, "
                'implementation=None if SMALL else "cudnn")'
            ),
        },
        ("scatter", "s.emb("): {
            "nnx.Embed(V, D, dtype=bf,": "nnx.Embed(V, D,",
            "x = s.emb(t)": "x = s.emb(t).astype(bf)",
        },
        ("wide_type", "s.head("): {"lin(D, V, r)": "lin(D, V, r, dtype=bf)"},
        ("intermediates", "log_softmax"): {
            "    onehot = jax.nn.one_hot(t[:, 1:], V)\n": "",
            "-(onehot * jax.nn.log_softmax(logits)).sum(-1).mean()": (
                "(jax.nn.logsumexp(logits.astype(jnp.float32), -1)"
                " - jnp.take_along_axis(logits, t[:, 1:, None], -1)[..., 0]).mean()"
            ),
        },
        ("calls", "train_step("): {
            "@nnx.jit\ndef train_step(m, opt, t):": (
                "@jax.jit\ndef train_step(leaves, t):\n"
                "    m, opt = nnx.merge(graph, tree.unflatten(leaves))"
            ),
            "    return loss\n": "    return jax.tree.leaves(nnx.state((m, opt))), loss\n",
            "losses = []": (
                "graph, state = nnx.split((model, opt))\n"
                "leaves, tree = jax.tree.flatten(state)\nlosses = []"
            ),
            "    losses.append(": (
                "    leaves[:], loss = train_step(leaves, batch)\n    losses.append("
            ),
            "train_step(model, opt, batch)": "loss",
        },
    },
}


def jobs_folder():
    shared = os.environ.get("HLOPROF_SHARED")
    return shared and Path(shared, "workloads/jobs")


def named_lines(finding, script, lines):
    places = (source.rpartition(":") for source in finding["sources"])
    return [lines[int(at) - 1] for file, _, at in places if Path(file).name == script.name]


def record(name, folder):
    own = shutil.copytree(jobs_folder(), folder / f"{name}.followed", dirs_exist_ok=True)
    script, edits, made = own / f"{name}.py", dict(EDITS[name]), []
    found = {"fixed": run(own / f"{name}_fixed.py", folder), "written": run(script, folder)}
    for number in range(MOST_ROUNDS):
        run(script, folder, profile=f"{name}.{number}.hloprof")
        text = before = script.read_text()
        for finding in hloprof.load(folder / f"{name}.{number}.hloprof").rows(by="finding"):
            named = "\n".join(named_lines(finding, script, before.splitlines()))
            for key in [it for it in edits if it[0] == finding["kind"] and it[1] in named]:
                made.append(key[0])
                for old, new in edits.pop(key).items():
                    assert old in text, old
                    text = text.replace(old, new)
        script.write_text(text)
        if text == before:
            break
    return found | {"followed": run(script, folder), "edits": made}

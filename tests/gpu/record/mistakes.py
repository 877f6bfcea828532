"""A program of samples/mistakes, or `gpt2_train`: its time and profile, as written and fixed."""

import linecache
import runpy
import statistics
import time
from pathlib import Path

import jax

import hloprof
import mistakes
import workloads
from gpu import turns
from mistakes.parts import SMALL

ROUNDS = 3
TIMED_STEPS = 20
PROFILED_STEPS = 16
GPT2_ATTENTION = range(69, 72)
"""The lines of workloads.py that the tutorial replaces."""


def stem(name):
    """The recorder `workload` saves gpt2_train.hloprof in the same folder."""
    return "gpt2_train.mistake" if name == "gpt2_train" else name


def _gpt2_train_with_cudnn(folder):
    lines = Path(workloads.__file__).read_text().splitlines()
    replaced = slice(GPT2_ATTENTION.start - 1, GPT2_ATTENTION.stop - 1)
    assert lines[replaced][0].lstrip().startswith("scores = "), "the attention has moved"
    how = f"is_causal=True, implementation={None if SMALL else 'cudnn'!r}"
    lines[replaced] = [
        f"            mixed = jax.nn.dot_product_attention(q, k, v, {how})",
        '            x = x + _dense(block["out"], mixed.reshape(x.shape))',
    ]
    # A file of its own, as a profile takes its lines from there.
    path = folder / "edited/workloads.py"
    path.parent.mkdir(exist_ok=True)
    path.write_text("\n".join(lines))
    edited = runpy.run_path(str(path), run_name="edited")
    # Only the function is needed, and it takes any number of layers.
    return edited["gpt2_train"](layers=0)[0]


def _variants(name, folder):
    if name == "gpt2_train":
        function, arguments = workloads.gpt2_train(*((1, 1, 8) if SMALL else ()))
        jitted = jax.jit(function), jax.jit(_gpt2_train_with_cudnn(folder))
        return [lambda it=it: it(*arguments)[0] for it in jitted]
    written = mistakes.build(name, fixed=False)
    return [written, written if name in mistakes.HEALTHY else mistakes.build(name, fixed=True)]


def _run(step, count):
    for _ in range(count - 1):
        step()
    jax.block_until_ready(step())


def _step_us(step):
    # The GPU has just been idle, or has run another program.
    _run(step, 2)
    began = time.perf_counter()
    _run(step, TIMED_STEPS)
    return 1e6 * (time.perf_counter() - began) / TIMED_STEPS


def record(name, folder):
    with turns.shared():
        written, fixed = variants = _variants(name, folder)
        for step in variants:
            _run(step, 3)
    with turns.alone():
        rounds_us = [[_step_us(step) for step in variants] for _ in range(ROUNDS)]
    for step, mode, suffix in ((written, "probe", "hloprof"), (fixed, "stamp", "fixed.hloprof")):
        with turns.alone_between_compiles(), hloprof.trace(mode) as profile:
            # Each step is waited for, so that none is running when a compile gives up the turn.
            for _ in range(PROFILED_STEPS):
                _run(step, 1)
        profile.save(folder / f"{stem(name)}.{suffix}")
        if name == "gpt2_train":
            # Kept profiles name files without their folders, and find them among the modules.
            workloads.__file__ = str(folder / "edited/workloads.py")
            linecache.clearcache()
    written_us, fixed_us = map(statistics.median, zip(*rounds_us, strict=True))
    return {"written_us": written_us, "fixed_us": fixed_us}

"""A group of known answers: what each edit saves, and a probed profile of the unedited program."""

import functools
import re
import statistics

import jax

import hloprof
import known_answers
import known_traffic
from gpu import turns
from gpu.programs import UNTUNED, jitted_as

ROUNDS = 3
"""One disturbed round must not decide the truth."""
IN_TRITON = {"xla_gpu_cublas_fallback": False}
BUDGET = 10_000
"""Compiles wait for other processes here, which would make the default budget too small."""
GROUPS = {
    group: {build.__name__: build for build in programs}
    for group, programs in (known_answers.GROUPS | known_traffic.GROUPS).items()
} | {
    "unhidden": {
        it: functools.partial(known_answers.with_more, it) for it in known_answers.UNHIDDEN
    }
}


def is_suspect(row):
    return f"/{known_answers.SCOPE}/" in (row["scope"] or "")


def _kernels_us(profile):
    return sum(row["time_us"] or 0 for row in profile.rows())


def _record_one(name, program, arguments, folder):
    options = UNTUNED | (IN_TRITON if "matmul" in name else {})
    written, edited = (
        jitted_as(name, functools.partial(program, edited=is_edited), compiler_options=options)
        for is_edited in (False, True)
    )
    with turns.shared():
        jax.block_until_ready([written(*arguments), edited(*arguments)])
    with turns.alone_between_compiles():
        # The truth comes from stamps, as CUPTI slows a kernel of many short blocks.
        measures = [hloprof.measure(it, "stamp") for it in (written, edited)]
        rounds = [[measure(*arguments)[1] for measure in measures] for _ in range(ROUNDS)]
        chosen = [
            it["name"] for it in rounds[0][0].rows() if it["opcode"] == name and is_suspect(it)
        ]
        hloprof.measure(written, ops=chosen or None, budget=BUDGET)(*arguments)[1].save(
            folder / f"{name}.hloprof"
        )
    rounds_us = [list(map(_kernels_us, pair)) for pair in rounds]
    before_us, after_us = map(statistics.median, zip(*rounds_us, strict=True))
    before, after = (re.findall(r" fusion\(.*kind=(\w+)", it.hlo()) for it in rounds[0])
    truth = {"saving_us": before_us - after_us, "is_fused_alike": before == after}
    return truth | {"rounds_us": rounds_us, "has_as_many_kernels": len(before) == len(after)}


def record(name, folder):
    with turns.shared():
        programs = {each: build() for each, build in GROUPS[name].items()}
    return {each: _record_one(each, *built, folder) for each, built in programs.items()}

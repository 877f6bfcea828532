"""A group of known answers: what each edit saves, and a probed profile of the unedited program."""

import functools
import re
import statistics

import hloprof
from gpu import turns
from gpu.programs import UNTUNED, jitted_as
from known_answers import GROUPS

ROUNDS = 3
"""One disturbed round must not decide the truth."""


def _kernels_us(profile):
    return sum(row["time_us"] or 0 for row in profile.rows())


def _record_one(name, program, arguments, folder):
    written, edited = (
        jitted_as(name, functools.partial(program, edited=is_edited), compiler_options=UNTUNED)
        for is_edited in (False, True)
    )
    # The plain compiles tune nothing, so they need no GPU either.
    with turns.alone_between_compiles():
        # The truth comes from stamps, as CUPTI slows a kernel of many short blocks.
        measures = [hloprof.measure(it, "stamp") for it in (written, edited)]
        rounds = [[measure(*arguments)[1] for measure in measures] for _ in range(ROUNDS)]
        hloprof.measure(written)(*arguments)[1].save(folder / f"{name}.hloprof")
    rounds_us = [list(map(_kernels_us, pair)) for pair in rounds]
    before_us, after_us = map(statistics.median, zip(*rounds_us, strict=True))
    before, after = (re.findall(r" fusion\(.*kind=(\w+)", it.hlo()) for it in rounds[0])
    truth = {"saving_us": before_us - after_us, "is_fused_alike": before == after}
    return truth | {"rounds_us": rounds_us}


def record(name, folder):
    with turns.shared():
        programs = {build.__name__: build() for build in GROUPS[name]}
    return {each: _record_one(each, *built, folder) for each, built in programs.items()}

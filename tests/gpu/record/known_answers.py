"""A group of known answers: what each edit saves, and a probed profile of the unedited program."""

import functools
import re

import hloprof
from gpu import turns
from gpu.programs import UNTUNED, jitted_as
from known_answers import GROUPS


def _record_one(name, program, arguments, folder):
    written, edited = (
        jitted_as(name, functools.partial(program, edited=is_edited), compiler_options=UNTUNED)
        for is_edited in (False, True)
    )
    # The plain compiles tune nothing, so they need no GPU either.
    with turns.alone_between_compiles():
        # The truth comes from stamps, as CUPTI slows a kernel of many short blocks.
        stamped = [hloprof.measure(it, "stamp")(*arguments)[1] for it in (written, edited)]
        hloprof.measure(written)(*arguments)[1].save(folder / f"{name}.hloprof")
    before_us, after_us = (sum(row["time_us"] or 0 for row in it.rows()) for it in stamped)
    before, after = (re.findall(r" fusion\(.*kind=(\w+)", it.hlo()) for it in stamped)
    return {"saving_us": before_us - after_us, "is_fused_alike": before == after}


def record(name, folder):
    with turns.shared():
        programs = {build.__name__: build() for build in GROUPS[name]}
    return {each: _record_one(each, *built, folder) for each, built in programs.items()}

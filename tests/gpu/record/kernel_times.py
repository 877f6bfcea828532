"""Kernel times by stamps and by CUPTI, for the programs that get no other check."""

import jax

import held_out
from gpu import cupti, turns
from gpu.programs import PROGRAMS, jitted_as


def record(name, _):
    programs, ready = held_out.PROGRAMS if name == "held_out" else {name: PROGRAMS[name]}, {}
    with turns.shared():
        for program, build in programs.items():
            function, arguments = build()
            ready[program] = (jitted := jitted_as(program, function)), arguments
            jax.block_until_ready(jitted(*arguments))
    return {program: cupti.compare(*call) for program, call in ready.items()}

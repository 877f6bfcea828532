"""A default profile of a program that has no other."""

import hloprof
from gpu import turns
from gpu.programs import PROGRAMS, jitted_as


def record(name, folder):
    with turns.shared():
        function, arguments = PROGRAMS[name]()
        jitted = jitted_as(name, function)
        jitted(*arguments)
    with turns.alone_between_compiles():
        hloprof.measure(jitted)(*arguments)[1].save(folder / f"{name}.hloprof")
    return {}

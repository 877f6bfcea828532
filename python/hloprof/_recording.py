"""Joins a session to JAX's calls."""

import functools
import weakref
from typing import Any

from hloprof import _hook, _mosaic, _scope
from hloprof._host import Host
from hloprof._jax_private import routing, source_lines
from hloprof._jax_private.launching import Launcher
from hloprof._jax_private.routing import Shortcut
from hloprof._native import Options, Program, Session

_programs: weakref.WeakKeyDictionary[Any, Program] = weakref.WeakKeyDictionary()


@functools.cache
def intercept() -> None:
    routing.intercept(_scope.current, _hook.turn_of)
    source_lines.hide_own_frames()
    _mosaic.give_way()


class Recording:
    def __init__(self, options: Options) -> None:
        intercept()
        self.host = Host()
        self.session = Session(self.host, options)

    def call(self, launcher: Launcher, arguments: tuple[Any, ...]) -> tuple[Any, Shortcut | None]:
        program = _programs.setdefault(launcher.identity, Program())
        results, shortcut = self.session.call(program, launcher, arguments)
        if shortcut is None:
            return results, None
        build, is_counted = shortcut
        count = functools.partial(self.session.count_plain_call, program)
        return results, Shortcut(build, count if is_counted else None)

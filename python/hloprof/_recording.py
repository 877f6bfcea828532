"""Joins a session to JAX's calls."""

import functools
import weakref
from collections.abc import Callable
from typing import Any

from hloprof import _hook, _mosaic, _scope, _watch
from hloprof._host import Host
from hloprof._jax_private import routing, source_lines, uploads
from hloprof._jax_private.launching import Launcher
from hloprof._jax_private.routing import Shortcut
from hloprof._native import Options, Program, Session, without_gpu_drains

AfterCall = Callable[[tuple[str, bool] | None, str | None], None]
"""Takes what `Session.described` and `Session.unsupported` give."""

_MOSAIC_WARNING = (
    "some calls ran plain and were not recorded, as Mosaic's `profiler.measure` would count "
    "stamps as theirs"
)

_programs: weakref.WeakKeyDictionary[Any, Program] = weakref.WeakKeyDictionary()


def _without_stamps(work: Callable[[], Any]) -> Any:
    """No kernel of hloprof's runs meanwhile, unless another thread is recording."""
    if (recording := _scope.current()) is not None:
        recording.session.warn(_MOSAIC_WARNING)
        recording.host.wait_for_builds()
    with _scope.on_this_thread(None):
        return without_gpu_drains(work)


@functools.cache
def intercept() -> None:
    routing.intercept(_scope.current, _hook.turn_of)
    source_lines.hide_own_frames()
    uploads.tell(_watch.note_upload)
    _mosaic.give_way(_without_stamps)


class Recording:
    sees_calls = staticmethod(routing.sees_calls)

    def __init__(self, options: Options, after_call: AfterCall) -> None:
        intercept()
        self.host = Host()
        self.session = Session(self.host, options)
        # A cycle would keep the session's builds until the next collection.
        self._after_call, self._is_plain = weakref.WeakMethod(after_call), False

    def take_process(self, does: bool) -> None:
        _scope.set_for_process(self if does else None)

    def leave_plain(self) -> Session:
        self._is_plain = True
        return self.session

    def call(self, launcher: Launcher, arguments: tuple[Any, ...]) -> tuple[Any, Shortcut | None]:
        if self._is_plain:
            return launcher.launch(arguments), Shortcut()
        program = _programs.setdefault(launcher.identity, Program())
        results, shortcut = self.session.call(program, launcher, arguments)
        if after_call := self._after_call():
            after_call(self.session.described(program), self.session.unsupported())
        if shortcut is None:
            return results, None
        build, is_counted = shortcut
        count = functools.partial(self.session.count_plain_call, program)
        return results, Shortcut(build, count if is_counted else None)

"""One `run`, `trace` or `measure`: with stamps, or in `trace` mode where JAX allows none."""

import contextlib
import sys
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

from hloprof import _tracer, _watch
from hloprof._native import Options, Profile, Session, TraceSession, Watch
from hloprof._requirements import why_no_hook

if TYPE_CHECKING:
    from hloprof._recording import Recording

# Each of a jitted function's compiles is followed by a call.
_MOST_COMPILES_UNCALLED = 2
_NEXT_STEP = "To look inside fusions, save the profile, and `hloprof replay` it under another JAX"


class _FellBack(Exception):
    """Ends a benchmark that must begin again."""


class Profiler:
    session: Session | TraceSession

    def __init__(self, options: Options) -> None:
        self._options, self._compiles = options, 0
        self._recording: Recording | None = None
        self.watch: Watch | None = None
        if options.mode == "trace":
            self.session = TraceSession(_tracer.Tracer(), options, None)
        elif cause := why_no_hook() or self._hook_in():
            self._fall_back(cause)

    def _hook_in(self) -> str | None:
        try:
            from hloprof._recording import Recording

            self._recording = Recording(self._options, self._after_call)
        except (ImportError, AttributeError, TypeError) as error:
            return _moved(str(error))
        self.session = self._recording.session
        return None

    def _fall_back(self, cause: str) -> None:
        failed = self._recording.leave_plain() if self._recording else None
        self.session = TraceSession(_tracer.Tracer(), self._options, failed)
        self.session.warn(f"{cause}, so this is `trace` mode. {_NEXT_STEP}")

    def _after_call(self, described: tuple[str, bool] | None, unsupported: str | None) -> None:
        if self.watch and described:
            self.watch.note_call(*described)
        if unsupported and isinstance(self.session, Session):
            self._fall_back(_moved(unsupported))
            self._begin_tracing()

    def after_compile(self, is_called: bool) -> None:
        if self._recording and isinstance(self.session, Session):
            self._compiles += is_called
            if self._compiles > _MOST_COMPILES_UNCALLED and not self._recording.sees_calls():
                self._fall_back(_moved("no call of a program comes by hloprof"))
        self._begin_tracing()

    def _begin_tracing(self) -> None:
        if self.watch and isinstance(self.session, TraceSession) and not self.session.has_begun():
            _tracer.begin(self.session)

    def follow_process(self) -> None:
        """It starts no back end, as the job may still configure JAX."""
        self.watch = _watch.start(self, on_any_thread=True)
        if self._recording:
            self._recording.take_process(True)

    def follow_thread(self) -> None:
        self.watch = _watch.start(self, on_any_thread=False)
        self.watch.begin()
        self._begin_tracing()

    @contextlib.contextmanager
    def on_this_thread(self) -> Iterator[None]:
        scope = sys.modules.get("hloprof._scope")  # An outer recording must stand aside too.
        with (
            scope.on_this_thread(self._recording) if scope else contextlib.nullcontext(),
            _watch.hidden_from_others(self),
        ):
            yield

    def benchmark(self, step: Callable[[bool], None]) -> Profile:
        def with_stamps(is_last: bool) -> None:
            step(is_last)
            if isinstance(self.session, TraceSession):
                raise _FellBack

        with contextlib.suppress(_FellBack):
            if isinstance(self.session, Session):
                return self.session.benchmark(with_stamps)
        session = self.session
        assert isinstance(session, TraceSession)
        return session.benchmark(step, lambda: _tracer.begin(session))

    def leave_process(self) -> None:
        if self._recording:
            self._recording.take_process(False)

    def stop_watching(self) -> None:
        _watch.stop(self)
        _tracer.forget(self.session)

    def close(self) -> None:
        with contextlib.ExitStack() as stack:
            stack.callback(self.stop_watching)
            if self._recording and self._recording.session is not self.session:
                stack.callback(self._recording.session.close)
            self.session.close()


def _moved(cause: str) -> str:
    return f"hloprof cannot hook into this JAX ({cause})"

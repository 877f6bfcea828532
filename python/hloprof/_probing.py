"""Decides which calls of a program run its probes.

Probes disturb the cache and the clock rate, so they live in a second build of the program, which
runs for a few calls. Kernel times come from the other calls, and choose the fusions to probe.
"""

import contextlib
import dataclasses
import math
import re
import threading
import weakref
from collections.abc import Callable
from typing import Any

import jax

from hloprof._hook import cause
from hloprof._jax_private import Launcher, forget_routes, route_calls
from hloprof._native import Session
from hloprof._probe_build import FirstBuild, build_with_probes

# Running such a module once more could be noticed, although JAX knows of no effect.
_HIDDEN_EFFECT = re.compile(r"has_side_effect=true| (infeed|outfeed|send|recv|rng[a-z-]*state)\(")
_SMALL_ARGUMENT_BYTES = 4096
# Of all recorded time. A cheaper module is not worth a compile once the script has ended.
_WORTH_CATCHING_UP = 0.05


@dataclasses.dataclass(frozen=True)
class Schedule:
    plain_calls: int
    steps: int
    are_own: bool
    """The program makes those calls itself, so they count as its steps."""

    @classmethod
    def in_a_job(cls) -> "Schedule":
        """A warm-up, and a step that ranks the fusions. Most set-up modules never get further."""
        return cls(plain_calls=2, steps=6, are_own=True)

    @classmethod
    def after_timed_runs(cls, warmup: int, iterations: int) -> "Schedule":
        """A step runs each copy several times, so fewer steps give as many samples."""
        return cls(warmup + iterations, steps=max(3, 1 + math.ceil(iterations / 3)), are_own=False)


def _reference(argument: Any) -> Callable[[], Any]:
    """Keeps no large array alive. It gives None for one that is gone."""
    if getattr(argument, "nbytes", 0) <= _SMALL_ARGUMENT_BYTES:
        return lambda: argument
    try:
        return weakref.ref(argument)
    except TypeError:
        return lambda: None


def _is_usable(argument: Any) -> bool:
    return argument is not None and not (isinstance(argument, jax.Array) and argument.is_deleted())


def _wait(results: Any) -> None:
    # A failed step is the program's own affair: it raises where the program reads the result.
    with contextlib.suppress(RuntimeError):
        if not jax.block_until_ready(results):
            jax.effects_barrier()


class _Module:
    """The router of one module's calls."""

    def __init__(self, session: Session, schedule: Schedule, first: FirstBuild) -> None:
        self.id, self.calls = first.module_id, 0
        self._name = first.request.name
        self._is_pure = not (first.request.donates or _HIDDEN_EFFECT.search(first.text))
        self._session: Session | None = session
        self._first: FirstBuild | None = first
        self._probed: Any = None
        self._plain_calls, self._steps_left = schedule.plain_calls, schedule.steps
        self._are_own = schedule.are_own
        self._last_call: tuple[Launcher, list[Callable[[], Any]]] | None = None
        self._lock = threading.RLock()

    @property
    def is_finished(self) -> bool:
        return self._session is None

    def finish(self) -> None:
        self._session = self._first = self._probed = self._last_call = None

    def _give_up(self, error: Exception) -> None:
        if self._session is not None:
            self._session.warn(f"the probes of {self._name} failed: {cause(error)}")
            self._session.drop_probes(self.id, "the probes failed (see the warning)")
        self.finish()

    def prepare(self) -> bool:
        """Compiles the probes, once. Says whether there are any to run."""
        with self._lock:
            first, self._first = self._first, None
            if first is not None and self._session is not None:
                try:
                    self._probed = build_with_probes(self._session, first)
                except Exception as error:
                    self._give_up(error)
                finally:
                    if self._probed is None:
                        self.finish()
            return self._probed is not None

    def call(self, launcher: Launcher, arguments: tuple[Any, ...]) -> Any:
        with self._lock:
            self.calls += 1
            is_early = self.calls <= self._plain_calls
            if self._is_pure and self._are_own and not (launcher.has_effects or self.is_finished):
                self._last_call = (launcher, [_reference(argument) for argument in arguments])
            is_probed = not is_early and self.prepare()
        if is_probed and (results := self._probe(launcher, arguments, self._are_own)) is not None:
            return results
        results = launcher.run(arguments)
        if self.calls == self._plain_calls:
            _wait(results)  # The next call needs its samples.
        return results

    def _probe(self, launcher: Launcher, arguments: tuple[Any, ...], is_own: bool) -> Any:
        """Runs a step with probes. None if it could not start."""
        with self._lock:
            session, probed = self._session, self._probed
            self._steps_left -= 1
            if session is None or self._steps_left < 0:
                return None
        try:
            results = launcher.run(arguments, probed)
        except RuntimeError as error:
            if "RESOURCE_EXHAUSTED" not in str(error) or not all(map(_is_usable, arguments)):
                raise
            self._give_up(error)
            return None
        finally:
            if self._steps_left <= 0:
                self.finish()
        _wait(results)
        # A stamp that failed is reported with the profile.
        with contextlib.suppress(Exception):
            session.end_probe_step(self.id, is_own)
        return results

    def catch_up(self) -> None:
        """Runs the steps that the program left undone, if nothing could notice them."""
        if self._last_call is None:
            return
        launcher, references = self._last_call
        arguments = tuple(reference() for reference in references)
        if all(map(_is_usable, arguments)) and self.prepare():
            try:
                while self._probe(launcher, arguments, is_own=False) is not None:
                    pass
            except Exception as error:
                self._give_up(error)


class Probing:
    """A session, with the modules in it whose probes are still to run."""

    def __init__(self, session: Session, schedule: Schedule) -> None:
        self.session, self._schedule = session, schedule
        self._modules: list[_Module] = []

    def adopt(self, first: FirstBuild) -> None:
        if first.request.spans_processes:
            self.session.drop_probes(first.module_id, "the program spans several processes")
        elif " fusion(" in first.text:
            self._modules.append(module := _Module(self.session, self._schedule, first))
            route_calls(first.executable, module)

    def prepare(self) -> bool:
        """Compiles the probes of all that has run. Says whether there are any."""
        ready = [module.prepare() for module in self._modules if module.calls]
        return any(ready)

    def catch_up(self) -> None:
        """At the end of a script, probes the dear modules that it called too few times."""
        if waiting := [module for module in self._modules if not module.is_finished]:
            totals = dict(self.session.totals_us())
            for module in waiting:
                if totals[module.id] >= _WORTH_CATCHING_UP * sum(totals.values()):
                    module.catch_up()

    def close(self) -> None:
        forget_routes(self._modules)
        for module in self._modules:
            module.finish()

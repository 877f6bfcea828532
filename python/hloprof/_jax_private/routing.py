"""Brings JAX's calls to a router, and tells its fast path what to do with later ones."""

import dataclasses
import functools
import inspect
import threading
import types
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import Any, Protocol

import jax
from jax._src import compiler, config, dispatch, pjit, tree_util
from jax._src.interpreters import pxla

from hloprof._jax_private import cache_size
from hloprof._jax_private.compiling import name_of, platform_of
from hloprof._jax_private.launching import Launcher
from hloprof._jax_private.sources import compile_plain, hand_out_if_asking, time_unless_asking


@dataclasses.dataclass(frozen=True, eq=False)
class Shortcut:
    """What JAX's fast path does with later calls of a program, for as long as the key stays."""

    build: Any = None
    after_call: Callable[[], None] | None = None


def _after_call(shortcut: Any, results: Sequence[Any]) -> Any:
    shortcut.after_call()
    return results[0]


class Router(Protocol):
    def call(self, launcher: Launcher, arguments: tuple[Any, ...]) -> tuple[Any, Shortcut | None]:
        """Gives the results. With no shortcut, calls under the same key come here again."""


class _TolerantConfig:
    """`jax.no_tracing` refuses any call that leaves the fast path. JAX's tracer checks it again."""

    no_tracing = types.SimpleNamespace(value=False)

    def __getattr__(self, name: str) -> Any:
        return getattr(config, name)


class _Thread(threading.local):
    last_call: tuple[Any, Shortcut | None] | None = None


_thread = _Thread()
# It is in the key of jit's fast path alone, so a new value traces and compiles nothing.
_key: Any = config.config_ext.Config("hloprof_key", None, include_in_jit_key=True)
_is_intercepted = threading.Lock()
_has_seen_a_call = False


def sees_calls() -> bool:
    return _has_seen_a_call


def set_process_key(key: int | None) -> None:
    _key.set_global(key)


def set_thread_key(key: int | None) -> None:
    _key.set_local(config.config_ext.unset if key is None else key)


def forget_keys() -> None:
    """Each key adds an entry to a function's fast path, and a call searches them one by one."""
    cache_size.clear_all()


def intercept(
    current: Callable[[], Router | None],
    turn_of: Callable[[str, str], AbstractContextManager[Any]],
) -> None:
    """Sends calls that miss the fast path to the current router. Only the first call counts."""
    if not _is_intercepted.acquire(blocking=False):
        return
    compile_module, fast_path = compiler.compile_or_get_cached, pxla.MeshExecutableFastpathData
    signature = inspect.signature(compile_module)

    @functools.wraps(compile_module)
    def compile_in_turn(*args: Any, **kwargs: Any) -> Any:
        arguments = signature.bind(*args, **kwargs).arguments
        hand_out_if_asking(arguments)
        with turn_of(name_of(arguments["computation"]), platform_of(arguments["backend"])):
            return compile_module(*args, **kwargs)

    def run_executable(runner: Any, *arguments: Any) -> Any:
        global _has_seen_a_call
        _has_seen_a_call = True
        if (router := current()) is None or config.no_execution.value:
            _thread.last_call = None
            return Launcher(runner).launch(arguments)
        results, shortcut = router.call(Launcher(runner), arguments)
        _thread.last_call = (id(runner.xla_executable), shortcut)
        return results

    def routed_fast_path(executable: Any, results_tree: Any, *rest: Any) -> Any:
        (called, shortcut), _thread.last_call = _thread.last_call or (None, None), None
        if called != id(executable):
            return fast_path(executable, results_tree, *rest)
        if shortcut is None:
            return None
        if shortcut.after_call:  # The fast path calls no Python but what rebuilds a tree's nodes.
            results_tree = tree_util.dispatch_registry.flatten(shortcut)[1].compose(results_tree)
        return fast_path(shortcut.build or executable, results_tree, *rest)

    jax.tree_util.register_pytree_node(Shortcut, lambda shortcut: ((0,), shortcut), _after_call)
    compiler.compile_or_get_cached = compile_in_turn
    pxla.MeshComputation.compile = compile_plain  # type: ignore[method-assign, assignment]
    pxla.ExecuteReplicated.__call__ = run_executable  # type: ignore[method-assign]
    vars(pxla)["MeshExecutableFastpathData"] = routed_fast_path
    vars(dispatch)["log_elapsed_time"] = time_unless_asking
    vars(pjit)["config"] = _TolerantConfig()
    cache_size.keep_plain()

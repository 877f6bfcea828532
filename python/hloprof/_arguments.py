"""The call that JAX is compiling for. JAX's events do not tell it, so it is read off the stack."""

import contextlib
import functools
import inspect
import itertools
import sys
import weakref
from collections.abc import Iterator
from types import FrameType
from typing import Any

import jax
import numpy as np

from hloprof._source_lines import printable

_RUN_THE_USERS_CODE = ("scan", "while", "cond")
_DEEPEST = 40

_numbers: "weakref.WeakKeyDictionary[Any, int]" = weakref.WeakKeyDictionary()
_count = itertools.count(1)


def of_call_in_progress() -> dict[str, Any] | None:
    """None ahead of time, and in a JAX whose frames are not as they were."""
    with contextlib.suppress(Exception):
        frame: FrameType | None = sys._getframe()
        for _ in range(_DEEPEST):
            assert frame is not None
            if frame.f_code.co_name == "cache_miss" and "jit_info" in frame.f_code.co_freevars:
                return _described(frame.f_locals)
            frame = frame.f_back
    return None


def _described(call: Any) -> dict[str, Any]:
    function = inner = call["fun"]
    while isinstance(inner, functools.partial):
        inner = inner.func
    code = getattr(inspect.unwrap(inner), "__code__", None)
    is_jaxs = str(getattr(inner, "__module__", "")).startswith("jax.")
    number = id(function)
    with contextlib.suppress(TypeError):  # An id is used again once its object is gone.
        number = _numbers.setdefault(function, next(_count))
    leaves = jax.tree.leaves((call["args"], call["kwargs"]))
    return {
        "definition": printable(f"{code.co_filename}:{code.co_firstlineno}" if code else ""),
        "object": number,
        "is_library_function": is_jaxs and inner.__name__ not in _RUN_THE_USERS_CODE,
        "arguments": list(_arguments(function, call["args"], call["kwargs"], call["jit_info"])),
        "host_bytes": sum(it.nbytes for it in leaves if isinstance(it, np.ndarray)),
    }


def _arguments(function: Any, args: Any, kwargs: Any, jit: Any) -> Iterator[dict[str, Any]]:
    names = []
    with contextlib.suppress(TypeError, ValueError):
        parameters = inspect.signature(function).parameters.values()
        names = [it.name for it in parameters if it.kind < it.VAR_POSITIONAL]
    names += [f"args[{at}]" for at in range(len(args) - len(names))]
    static = {
        *jit.static_argnames,
        *(names[: len(args)][at] for at in jit.static_argnums if at < len(args)),
    }
    for name, value in [*zip(names, args, strict=False), *sorted(kwargs.items())]:
        if name in static:
            yield {
                "name": name,
                "value": printable(repr(value)),
                "is_static": True,
                "placement": "",
            }
            continue
        for path, leaf in jax.tree_util.tree_leaves_with_path(value):
            yield {
                "name": printable(name + jax.tree_util.keystr(path)),
                "value": _type_of(leaf),
                "is_static": False,
                "placement": str([getattr(leaf, it, None) for it in ("sharding", "committed")]),
            }


def _type_of(leaf: Any) -> str:
    if not hasattr(leaf, "dtype"):
        return f"a Python {type(leaf).__name__}"
    weak = "weak " if getattr(leaf, "weak_type", False) else ""
    return f"{weak}{leaf.dtype}[{','.join(map(str, leaf.shape))}]"

"""Checks that a usable JAX is installed, without importing it."""

import functools
import importlib.metadata
import importlib.util
import sys

from hloprof._native import lack_of_hook, require_package

_PACKAGES = ("jax", "jaxlib")


def _version(package: str) -> str:
    """A source tree has none."""
    return next((found.version for found in importlib.metadata.distributions(name=package)), "")


def require_jax(needs_hook: bool = True) -> None:
    for package in _PACKAGES:
        is_installed = sys.modules.get(package) or importlib.util.find_spec(package)
        version = _version(package) if is_installed else None
        require_package(package, version, sys.executable, needs_hook)


@functools.cache
def why_no_hook() -> str | None:
    return next(filter(None, (lack_of_hook(it, _version(it)) for it in _PACKAGES)), None)

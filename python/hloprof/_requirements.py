"""Checks that a usable JAX is installed, without importing it."""

import importlib.metadata
import importlib.util
import sys

from hloprof._native import require_package


def require_jax() -> None:
    for package in ("jax", "jaxlib"):
        is_installed = sys.modules.get(package) or importlib.util.find_spec(package)
        # A source tree has no metadata.
        versions = (found.version for found in importlib.metadata.distributions(name=package))
        require_package(package, next(versions, "") if is_installed else None, sys.executable)

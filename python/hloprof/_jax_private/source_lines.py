"""The files that a module's ops came from."""

import linecache
import os
import re
import sys

import jax
from jax._src.source_info_util import register_exclusion


def hide_own_frames() -> None:
    """An op's stack is then what it would be without hloprof."""
    register_exclusion(os.path.join(os.path.dirname(os.path.dirname(__file__)), ""))


def lines_of(name: str) -> list[str]:
    """`name` is as JAX wrote it into the HLO. A notebook's cell counts as a file."""
    path = _path_of(name)
    if path is None:
        return []
    linecache.checkcache(path)
    return [line.encode(errors="replace").decode() for line in linecache.getlines(path)]


def _path_of(name: str) -> str | None:
    """JAX may have been told to cut paths short. None unless just one file fits."""
    pattern = jax.config.values.get("jax_hlo_source_file_canonicalization_regex")
    if not pattern:
        return name
    # Asking a module for an attribute may make it import more.
    files = (
        getattr(module, "__dict__", {}).get("__file__") for module in list(sys.modules.values())
    )
    paths = {path for path in (*files, *linecache.cache) if isinstance(path, str)}
    found = [path for path in paths if re.sub(pattern, "", path) == name]
    return found[0] if len(found) == 1 else None

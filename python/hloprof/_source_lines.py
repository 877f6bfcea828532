"""The files that a module's ops came from."""

import linecache
import re
import sys

import jax


def printable(text: str) -> str:
    """A file's name or a line may hold what is no Unicode."""
    return text.encode(errors="replace").decode()


def _cut_from_paths() -> str | None:
    pattern: str | None = jax.config.values.get("jax_hlo_source_file_canonicalization_regex")
    return pattern


def as_in_hlo(path: str) -> str:
    return re.sub(pattern, "", path) if (pattern := _cut_from_paths()) else path


def lines_of(name: str) -> list[str]:
    """`name` is as JAX wrote it into the HLO. A notebook's cell counts as a file."""
    path = _path_of(name)
    if path is None:
        return []
    linecache.checkcache(path)
    return list(map(printable, linecache.getlines(path)))


def _path_of(name: str) -> str | None:
    """JAX may have been told to cut paths short. None unless just one file fits."""
    if not _cut_from_paths():
        return name
    # Asking a module for an attribute may make it import more.
    files = (
        getattr(module, "__dict__", {}).get("__file__") for module in list(sys.modules.values())
    )
    paths = {path for path in (*files, *linecache.cache) if isinstance(path, str)}
    found = [path for path in paths if as_in_hlo(path) == name]
    return found[0] if len(found) == 1 else None

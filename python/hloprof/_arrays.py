"""A module's inputs, generated or read from a file. `Input` and `Array` are as in `instrument`."""

import contextlib
import math
import re
import zipfile
import zlib
from collections.abc import Iterator
from typing import Any

import ml_dtypes
import numpy as np

from hloprof._native import HloprofError

Array = dict[str, Any]
Input = dict[str, Any]
Values = np.ndarray[Any, Any]

# Integers that index nothing. They may count a loop's trips, so they are small, and never zero.
_LARGEST_SCALAR, _LARGEST_ELEMENT = 10, 100
_LEAST_POSITIVE = 0.01
# A larger array repeats these. It is a prime, so that no two rows are alike.
_MOST_DRAWN = 16_777_213
_NUMPY_PREFIXES = {"s": "int", "u": "uint", "f": "float", "bf": "bfloat", "c": "complex"}


def _dtype(array: Array) -> Any:
    kind, name = array["element_type"], "bool"
    if parts := re.fullmatch(r"(bf|[sufc])(\d+)(.*)", kind):
        name = _NUMPY_PREFIXES[parts[1]] + parts[2] + (parts[3] and f"_{parts[3]}")
    scalar = getattr(ml_dtypes, name, None) or getattr(np, name, None)
    if scalar is None or (not parts and kind != "pred"):
        raise HloprofError(f"JAX has no array of type {kind}")
    return np.dtype(scalar)


def as_passed(array: Array) -> tuple[list[int], Any]:
    return [array["sizes"][axis] for axis in array["major_to_minor"]], _dtype(array)


def generate(wanted: Input, seed: int | None) -> Values:
    """The same for one name and seed, whatever other inputs there are. With no seed, zeros."""
    array = wanted["array"]
    if seed is None:
        return np.zeros(array["sizes"], _dtype(array))
    rng = np.random.default_rng([seed, zlib.crc32(wanted["name"].encode())])
    count = min(math.prod(array["sizes"]), _MOST_DRAWN)
    drawn = _draw(rng, count, array["element_type"], **wanted["need"])
    return np.resize(drawn.astype(_dtype(array)), array["sizes"])


def _draw(rng: Any, count: int, kind: str, below: int | None, is_positive: bool) -> Any:
    if kind == "pred":
        return rng.integers(0, 2, count)
    if kind[0] in "su":
        low, high = 1, _LARGEST_ELEMENT if count > 1 else _LARGEST_SCALAR
        if below is not None:
            low, high = 0, max(below - 1, 0)
        high = min(high, 2 ** min(int(kind[1:]) - (kind[0] == "s"), 63) - 1)
        return rng.integers(min(low, high), high, count, endpoint=True)
    values = rng.standard_normal(count, np.float32)
    if kind[0] == "c":
        return values + 1j * rng.standard_normal(count, np.float32)
    is_positive = is_positive or kind.endswith("fnu")
    return np.abs(values) + np.float32(_LEAST_POSITIVE) if is_positive else values


@contextlib.contextmanager
def _opened(path: str) -> Iterator[Any]:
    if not zipfile.is_zipfile(path):
        raise HloprofError(f"{path} is not an .npz file. Make one with numpy.savez")
    try:
        with np.load(path, allow_pickle=False) as arrays:
            yield arrays
    except (OSError, ValueError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise HloprofError(f"cannot read {path}: {error}") from None


def keys_in(path: str) -> list[str]:
    with _opened(path) as arrays:
        return list(arrays.files)


def read(path: str, key: str, wanted: Input) -> Values:
    """Refuses what would not be the same numbers, rounding aside."""
    with _opened(path) as arrays:
        values = np.asarray(arrays[key])
    kind, sizes = wanted["array"]["element_type"], wanted["array"]["sizes"]
    dtype, kinds = _dtype(wanted["array"]), "biufc" if kind[0] == "c" else "biuf"
    # NumPy saves bfloat16 and its kin as raw bytes.
    if values.dtype == f"V{dtype.itemsize}" and hasattr(ml_dtypes, dtype.name):
        values = values.view(dtype)
    if list(values.shape) == sizes and (values.dtype == dtype or values.dtype.kind in kinds):
        with np.errstate(all="ignore"):
            made = values.astype(dtype, copy=False)
        if kind[0] not in "sup" or np.array_equal(made, values):
            return made
    raise HloprofError(
        f"in {path}, the array `{key}`, {values.dtype}{list(values.shape)}, does not fit "
        f"`{wanted['name']}`, {kind}[{','.join(map(str, sizes))}]"
    )

"""Tells of large copies to a device. `device_put` returns at once, so samples would miss it."""

import functools
import inspect
from collections.abc import Callable
from typing import Any

import numpy as np
from jax._src.interpreters import pxla

_LEAST_BYTES = 1 << 20


def tell(listener: Callable[[int], None]) -> None:
    put = pxla.batched_device_put

    @functools.wraps(put)
    def batched_device_put(aval: Any, sharding: Any, xs: Any, *args: Any, **kwargs: Any) -> Any:
        if (size := sum(it.nbytes for it in xs if isinstance(it, np.ndarray))) >= _LEAST_BYTES:
            listener(size)
        return put(aval, sharding, xs, *args, **kwargs)

    if list(inspect.signature(put).parameters)[:3] == ["aval", "sharding", "xs"]:
        vars(pxla)["batched_device_put"] = batched_device_put

"""Steps aside while Mosaic's CUPTI profiler measures.

It adds up every kernel on the GPU, raises if they differ between its iterations, and cannot run
beside another tracer.
"""

import functools
from collections.abc import Callable
from typing import Any

import wrapt


def give_way(aside: Callable[[Callable[[], Any]], Any]) -> None:
    """`aside` is to run each measurement."""

    def run(measured: Any, /, *args: Any, **kwargs: Any) -> Any:
        return aside(lambda: measured(*args, **kwargs))

    def measure(original: Any, _: Any, args: Any, kwargs: Any) -> Any:
        return functools.partial(run, original(*args, **kwargs))

    def wrap(profiler: Any) -> None:
        if hasattr(getattr(profiler, "Cupti", None), "measure"):
            wrapt.wrap_function_wrapper(profiler.Cupti, "measure", measure)

    wrapt.register_post_import_hook(wrap, "jax.experimental.mosaic.gpu.profiler")

"""Steps aside while Mosaic's CUPTI profiler measures.

It adds up every kernel on the GPU, and raises if they differ between its iterations.
"""

import functools
from typing import Any

import wrapt

from hloprof import _native, _scope

_WARNING = (
    "some calls ran plain and were not recorded, as Mosaic's `profiler.measure` would count "
    "stamps as theirs"
)


def _without_stamps(measured: Any, /, *args: Any, **kwargs: Any) -> Any:
    """No kernel of hloprof's runs meanwhile, unless another thread is recording."""
    if (recording := _scope.current()) is not None:
        recording.session.warn(_WARNING)
        recording.host.wait_for_builds()
    with _scope.on_this_thread(None):
        return _native.without_gpu_drains(lambda: measured(*args, **kwargs))


def give_way() -> None:
    def measure(original: Any, _: Any, args: Any, kwargs: Any) -> Any:
        return functools.partial(_without_stamps, original(*args, **kwargs))

    def wrap(profiler: Any) -> None:
        if hasattr(profiler, "Cupti"):
            wrapt.wrap_function_wrapper(profiler.Cupti, "measure", measure)

    wrapt.register_post_import_hook(wrap, "jax.experimental.mosaic.gpu.profiler")

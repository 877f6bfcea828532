"""`hloprof.measure`."""

import contextlib
import functools
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

from hloprof._native import DEFAULT_BUDGET, DEFAULT_MODE, Options, Profile
from hloprof._requirements import require_jax
from hloprof._trace import Patterns

P = ParamSpec("P")
R = TypeVar("R")


def measure(
    f: Callable[P, R],
    mode: str = DEFAULT_MODE,
    ops: Patterns = None,
    iterations: int = 20,
    *,
    warmup: int = 3,
    budget: int = DEFAULT_BUDGET,
    kernel_details: bool = False,
) -> Callable[P, tuple[R, Profile]]:
    """Wraps `f`, plain, jitted or compiled, so that a call returns its result and a profile.

    Each call runs a build of `f` with stamps `warmup + iterations` times, and in "probe" mode
    about a third as many again. `f` itself stays plain.

    Args:
      mode: "stamp" times each kernel in place. "probe" also finds what each fused op costs inside
        its kernel. "split" also times each fused op alone. "trace" rewrites nothing, and takes
        the kernels' times from `jax.profiler`.
      ops: Glob patterns. Only ops whose names match are timed; a fused op selects its fusion.
      iterations: How many runs the figures come from. Rows keep each one's in "iterations_us".
      warmup: How many runs come before them.
      budget: How many altered copies of fusions "probe" may compile. `ops` lifts the limit.
      kernel_details: Whether `jax.profiler` traces the first run, for each kernel's registers,
        grid, block, shared memory and occupancy, and for memory copies.
    """
    if not callable(f):
        raise TypeError(f"measure takes a function, not {type(f).__name__}: measure(f)(*args)")
    options = Options.for_measure((mode, ops, budget, kernel_details), warmup, iterations)
    require_jax(needs_hook=False)

    import jax

    from hloprof._profiler import Profiler

    is_jitted = hasattr(f, "lower") or isinstance(f, jax.stages.Compiled)
    jitted: Any = f if is_jitted else jax.jit(f)

    @functools.wraps(f, updated=())
    def measured(*args: P.args, **kwargs: P.kwargs) -> tuple[R, Profile]:
        if any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves((args, kwargs))):
            raise TypeError("measure needs real arrays: call it outside jit, grad and vmap")
        fresh_arguments = _argument_source(jitted, args, kwargs)
        profiler = Profiler(options)
        result: Any = None

        def step(is_last: bool) -> None:
            nonlocal result
            # The last one takes the caller's own arguments, as one plain call would.
            step_args, step_kwargs = (args, kwargs) if is_last else fresh_arguments()
            with profiler.on_this_thread():
                given = jax.block_until_ready(jitted(*step_args, **step_kwargs))
            result = given if is_last else None  # Two results at once might not fit on the device.

        with contextlib.closing(profiler):
            profile = profiler.benchmark(step)
        return result, profile

    return measured


def _argument_source(jitted: Any, args: Any, kwargs: Any) -> Callable[[], Any]:
    """A call may delete what it is donated, write to refs, or, as `nnx.jit` does, to objects."""
    import jax

    stage = jitted if isinstance(jitted, jax.stages.Compiled) else jitted.lower(*args, **kwargs)
    donates = any(leaf.donated for leaf in jax.tree.leaves(stage.args_info))
    ref: Any = getattr(jax, "Ref", ())  # It came in JAX 0.8.
    has_refs = any(isinstance(leaf, ref) for leaf in jax.tree.leaves((args, kwargs)))
    is_jaxs_own = isinstance(jitted, jax.stages.Compiled | type(jax.jit(abs)))
    if is_jaxs_own and not (donates or has_refs):
        return lambda: (args, kwargs)

    def copy(leaf: Any) -> Any:
        if isinstance(leaf, ref):
            return jax.new_ref(leaf[...])
        is_donatable = donates and isinstance(leaf, jax.Array)
        return jax.device_put(leaf, may_alias=False) if is_donatable else leaf

    return lambda: jax.block_until_ready(jax.tree.map(copy, (args, kwargs)))

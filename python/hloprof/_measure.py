"""`hloprof.measure`."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, ParamSpec, TypeVar

from hloprof._native import DEFAULT_MODE, Profile, Session
from hloprof._requirements import require_jax

P = ParamSpec("P")
R = TypeVar("R")


def measure(
    f: Callable[P, R],
    mode: str = DEFAULT_MODE,
    ops: str | Sequence[str] | None = None,
    iterations: int = 20,
    *,
    warmup: int = 3,
) -> Callable[P, tuple[R, Profile]]:
    """Wraps `f`, plain or jitted, so that a call returns its result and a profile.

    Each call compiles `f` anew and runs it `warmup + iterations` times. `f` itself stays plain.

    Args:
      mode: "stamp" times each kernel in place. "split" also times each fused op alone.
      ops: Glob patterns. Only ops whose names match are timed; a fused op selects its fusion.
      iterations: How many runs the figures come from.
      warmup: How many runs come before them.
    """
    if not callable(f):
        raise TypeError(f"measure takes a function, not {type(f).__name__}: measure(f)(*args)")
    for name, count in (("iterations", iterations), ("warmup", warmup)):
        if not isinstance(count, int) or count < 1:
            raise ValueError(f"{name} must be a whole number of at least 1, not {count!r}")
    patterns = [ops] if isinstance(ops, str) else list(ops or ())
    Session(mode, patterns)  # Refuses a bad mode or pattern now, and not at the first call.
    require_jax()

    import jax

    from hloprof._compile import thread_recorder

    if isinstance(f, jax.stages.Compiled):
        raise TypeError("measure must compile the function itself: pass it before `.lower()`")
    jitted: Any = f if hasattr(f, "lower") else jax.jit(f)

    @functools.wraps(f, updated=())
    def measured(*args: P.args, **kwargs: P.kwargs) -> tuple[R, Profile]:
        if any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves((args, kwargs))):
            raise TypeError("measure needs real arrays: call it outside jit, grad and vmap")
        session = Session(mode, patterns)
        runs = warmup + iterations
        result: Any
        with thread_recorder(session) as recording:
            with recording():  # It traces `f`, and only in here do the runs reuse that trace.
                fresh_arguments = _argument_source(jitted, args, kwargs)
            for run in range(runs):
                if run == warmup:
                    session.end_warm_up()
                # The last run takes the caller's own arguments, as one plain call would.
                run_args, run_kwargs = (args, kwargs) if run == runs - 1 else fresh_arguments()
                result = None  # Two results at once might not fit on the device.
                with recording():
                    result = jitted(*run_args, **run_kwargs)
                _wait(result, (run_args, run_kwargs))
        return result, session.finish()

    return measured


def _wait(result: Any, arguments: Any) -> None:
    import jax

    written = [leaf[...] for leaf in jax.tree.leaves(arguments) if isinstance(leaf, jax.Ref)]
    if not jax.tree.leaves(jax.block_until_ready((result, written))):
        jax.effects_barrier()
        Session.wait()


def _argument_source(jitted: Any, args: Any, kwargs: Any) -> Callable[[], Any]:
    """A call deletes what it is donated and may write to refs, so each run then needs copies."""
    import jax

    donates = any(leaf.donated for leaf in jax.tree.leaves(jitted.lower(*args, **kwargs).args_info))
    has_refs = any(isinstance(leaf, jax.Ref) for leaf in jax.tree.leaves((args, kwargs)))
    if not (donates or has_refs):
        return lambda: (args, kwargs)

    def copy(leaf: Any) -> Any:
        if isinstance(leaf, jax.Ref):
            return jax.new_ref(leaf[...])
        is_donatable = donates and isinstance(leaf, jax.Array)
        return jax.device_put(leaf, may_alias=False) if is_donatable else leaf

    return lambda: jax.block_until_ready(jax.tree.map(copy, (args, kwargs)))

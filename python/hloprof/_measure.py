"""`hloprof.measure`."""

import functools
import sys
from collections.abc import Callable, Sequence
from typing import Any, ParamSpec, TypeVar

from hloprof._native import DEFAULT_BUDGET, DEFAULT_MODE, Profile, Session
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
    budget: int = DEFAULT_BUDGET,
) -> Callable[P, tuple[R, Profile]]:
    """Wraps `f`, plain or jitted, so that a call returns its result and a profile.

    Each call compiles `f` anew and runs it `warmup + iterations` times, and in "probe" mode
    about a third as many again. `f` itself stays plain.

    Args:
      mode: "stamp" times each kernel in place. "probe" also finds what each fused op costs inside
        its kernel. "split" also times each fused op alone.
      ops: Glob patterns. Only ops whose names match are timed; a fused op selects its fusion.
      iterations: How many runs the figures come from.
      warmup: How many runs come before them.
      budget: How many altered copies of fusions "probe" may compile. `ops` lifts the limit.
    """
    if not callable(f):
        raise TypeError(f"measure takes a function, not {type(f).__name__}: measure(f)(*args)")
    counts = [("iterations", iterations, 1), ("warmup", warmup, 1), ("budget", budget, 0)]
    for name, count, least in counts:
        if not isinstance(count, int) or count < least:
            raise ValueError(f"{name} must be a whole number of at least {least}, not {count!r}")
    patterns = [ops] if isinstance(ops, str) else list(ops or ())
    budget = min(budget, sys.maxsize)
    Session(mode, patterns, budget)  # Refuses a bad mode or pattern now, not at the first call.
    require_jax()

    import jax

    from hloprof._compile import thread_recorder
    from hloprof._probing import Probing, Schedule

    if isinstance(f, jax.stages.Compiled):
        raise TypeError("measure must compile the function itself: pass it before `.lower()`")
    jitted: Any = f if hasattr(f, "lower") else jax.jit(f)

    @functools.wraps(f, updated=())
    def measured(*args: P.args, **kwargs: P.kwargs) -> tuple[R, Profile]:
        if any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves((args, kwargs))):
            raise TypeError("measure needs real arrays: call it outside jit, grad and vmap")
        session = Session(mode, patterns, budget)
        schedule = Schedule.after_timed_runs(warmup, iterations)
        probing = Probing(session, schedule)
        result: Any = None

        with thread_recorder(probing) as recording:
            with recording():  # It traces `f`, and only in here do the runs reuse that trace.
                fresh_arguments = _argument_source(jitted, args, kwargs)

            def run(run_args: Any, run_kwargs: Any) -> None:
                nonlocal result
                result = None  # Two results at once might not fit on the device.
                with recording():
                    result = jitted(*run_args, **run_kwargs)
                _wait(result, (run_args, run_kwargs))

            for _ in range(warmup):
                run(*fresh_arguments())
            result = None
            probe_runs = schedule.steps if probing.prepare() else 0
            if probe_runs:
                run(*fresh_arguments())  # After a compile, XLA runs a step outside its GPU graphs.
            session.end_warm_up()
            for _ in range(iterations + probe_runs - 1):
                run(*fresh_arguments())
            run(args, kwargs)  # The caller's own arguments, as one plain call would take them.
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

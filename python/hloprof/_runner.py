"""The Python side of `hloprof run`."""

import contextlib
import importlib.util
import json
import os
import runpy
import signal
import sys
import threading
import traceback
from typing import NoReturn

from hloprof._after_import import after_import
from hloprof._native import HloprofError, Session
from hloprof._requirements import require_jax


def main(argv: list[str]) -> NoReturn:
    """`argv` is the settings as JSON, the output path or "", the script and its arguments."""
    settings, output, target = json.loads(argv[0]), argv[1], argv[2:]
    try:
        require_jax()
        _set_path(target[0], settings["is_module"])
    except HloprofError as error:
        sys.exit(f"hloprof: error: {error}")

    # Our own descriptor, in case the script closes or replaces its standard output.
    results = os.dup(1)
    if output == "-":
        os.dup2(2, 1)
    session = Session(settings["mode"], settings["ops"])
    # JAX reads its environment variables on import, and the script may set them first.
    after_import("jax", lambda: _attach(session))

    process = os.getpid()
    status = _run_script(target, settings["is_module"])
    if os.getpid() != process:  # A forked child that ran off the end of the script.
        sys.exit(status)
    try:
        _report(session, output, results, settings["all"])
    except HloprofError as error:
        print(f"hloprof: error: {error}", file=sys.stderr)
        status = status or 1
    sys.exit(status)


def _attach(session: Session) -> None:
    try:
        from hloprof._compile import record_process
    except (ImportError, AttributeError) as error:
        session.warn(f"hloprof cannot hook into this JAX ({error}). Upgrade hloprof")
    else:
        record_process(session)
        # XLA:CPU offers no way to wait for a step whose result the script has dropped.
        if "JAX_CPU_ENABLE_ASYNC_DISPATCH" not in os.environ:
            sys.modules["jax"].config.update("jax_cpu_enable_async_dispatch", False)


def _set_path(target: str, is_module: bool) -> None:
    """Gives the script the `sys.path` that `python` would."""
    if not sys.flags.safe_path:
        sys.path.insert(0, os.getcwd() if is_module else os.path.dirname(os.path.realpath(target)))
    package = target.partition(".")[0]
    if is_module and not (package and importlib.util.find_spec(package)):
        raise HloprofError(
            f"no module named {target!r}. Install it, or run from the folder that holds it"
        )


def _run_script(target: list[str], is_module: bool) -> int:
    """Returns the exit status that `python` would give."""
    sys.argv = target
    try:
        if is_module:
            runpy.run_module(target[0], run_name="__main__", alter_sys=True)
        else:
            runpy.run_path(target[0], run_name="__main__")
        for thread in threading.enumerate():
            if not thread.daemon and thread is not threading.current_thread():
                thread.join()
    except SystemExit as leaving:
        if leaving.code is None or isinstance(leaving.code, int):
            return leaving.code or 0
        print(leaving.code, file=sys.stderr)
        return 1
    except BaseException as error:
        frames = error.__traceback__
        while frames and frames.tb_frame.f_globals["__name__"] in (__name__, "runpy"):
            frames = frames.tb_next
        traceback.print_exception(type(error), error, frames)
        return 128 + signal.SIGINT if isinstance(error, KeyboardInterrupt) else 1
    return 0


def _report(session: Session, output: str, results: int, everything: bool) -> None:
    if jax := sys.modules.get("jax"):
        # Dispatch is asynchronous: the script's last steps may still be running.
        for array in jax.live_arrays() if session.has_modules else ():
            with contextlib.suppress(RuntimeError):
                array.block_until_ready()
    profile = session.finish()
    with contextlib.suppress(OSError, ValueError):
        sys.stdout.flush()
    try:
        if output not in ("", "-"):
            profile.save(output)
    finally:
        with contextlib.suppress(BrokenPipeError), open(results, "wb") as stream:
            stream.write(
                bytes(profile) if output == "-" else profile.table(all=everything).encode()
            )

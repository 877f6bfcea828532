"""Runs a script or a module in this process, as `python` itself would."""

import builtins
import contextlib
import importlib.machinery
import os
import pkgutil
import runpy
import sys
import threading
import types

INTERRUPTED = None


def run(argv: list[str], is_module: bool) -> int | None:
    """Returns, with the exit status, once the script and its threads have ended."""
    try:
        _execute(argv, is_module)
        status: int | None = 0
    except SystemExit as leaving:
        if leaving.code is None or isinstance(leaving.code, int):
            status = leaving.code or 0
        else:
            print(leaving.code, file=sys.stderr)
            status = 1
    except BaseException as error:
        frames = error.__traceback__
        while frames and frames.tb_frame.f_globals.get("__name__") in (__name__, "runpy"):
            frames = frames.tb_next
        sys.excepthook(type(error), error.with_traceback(frames), frames)
        status = INTERRUPTED if isinstance(error, KeyboardInterrupt) else 1
    # The interpreter's own way to end threads. A plain join would hang on an open thread pool.
    with contextlib.suppress(KeyboardInterrupt):
        threading._shutdown()  # type: ignore[attr-defined]
    return status


def _execute(argv: list[str], is_module: bool) -> None:
    # `runpy.run_path` would take `__main__` away at the end, before exit handlers and open files
    # are done with it.
    main = sys.modules["__main__"] = types.ModuleType("__main__")
    vars(main)["__builtins__"] = builtins
    sys.argv, path = argv, os.path.abspath(argv[0])
    run_as_main = runpy._run_module_as_main  # type: ignore[attr-defined]
    if is_module:
        _search_first(os.getcwd())
        run_as_main(argv[0])
    elif pkgutil.get_importer(path) is not None:  # A folder or a zip file.
        sys.path.insert(0, path)
        run_as_main("__main__", alter_argv=False)
    else:
        _search_first(os.path.dirname(os.path.realpath(path)))
        loader = importlib.machinery.SourceFileLoader("__main__", path)
        vars(main).update(__file__=path, __loader__=loader, __cached__=None)
        exec(compile(loader.get_data(path), path, "exec", dont_inherit=True), vars(main))


def _search_first(folder: str) -> None:
    if not getattr(sys.flags, "safe_path", False):
        sys.path.insert(0, folder)

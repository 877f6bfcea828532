"""The Python side of `hloprof run`."""

import json
import os
import sys
from typing import NoReturn

import wrapt

from hloprof import _script
from hloprof._job import Job
from hloprof._native import HloprofError, Options
from hloprof._requirements import require_jax


def main(argv: list[str]) -> NoReturn:
    """`argv` is the settings as JSON, the output path or "", the script and its arguments."""
    settings, output, target = argv[0], argv[1], argv[2:]
    try:
        require_jax(needs_hook=False)
        os.fstat(1)
    except HloprofError as error:
        sys.exit(f"hloprof: error: {error}")
    except OSError:
        sys.exit("hloprof: error: standard output is closed. Send it to /dev/null instead")
    job = Job(Options.for_run(settings, output))
    if output == "-":
        os.dup2(2, 1)
    # JAX reads its environment variables on import, and the script may set them first.
    wrapt.register_post_import_hook(lambda _: job.attach(), "jax")

    status = _script.run(target, json.loads(settings)["is_module"])
    is_delivered = job.end(has_failed=status != 0)
    if status is _script.INTERRUPTED:
        # Python then ends by SIGINT, which is how a shell knows to stop its own loop.
        sys.excepthook = lambda *_: None
        raise KeyboardInterrupt
    sys.exit(status or (0 if is_delivered else 1))

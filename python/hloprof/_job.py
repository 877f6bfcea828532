"""Records a whole process, for `hloprof run` and for `HLOPROF`."""

import atexit
import multiprocessing.util
import os
import shlex
import socket
import sys
from typing import TYPE_CHECKING

from hloprof._native import HloprofError, Options, say
from hloprof._requirements import require_jax

if TYPE_CHECKING:
    from hloprof._profiler import Profiler

_job: "Job | None" = None


class Job:
    def __init__(self, options: Options) -> None:
        global _job
        self._options, self.process = options, os.getpid()
        self._profiler: Profiler | None = None
        self._why_idle, self._has_ended, _job = options.idle_reason, False, self

    def attach(self) -> None:
        """Call it once JAX has been imported."""
        try:
            from hloprof._profiler import Profiler

            self._profiler = Profiler(self._options)
            self._profiler.follow_process()
        except (ImportError, AttributeError) as error:
            self._why_idle = f"hloprof cannot work with this JAX ({error}). Upgrade hloprof"
            say("warning", self._why_idle)

    def end(self, has_failed: bool) -> bool:
        """Delivers the profile, or says why there is none and returns False."""
        # A forked child may run off the end of the script.
        if os.getpid() != self.process or self._has_ended:
            return True
        profiler, self._has_ended = self._profiler, True
        try:
            if profiler is None or (has_failed and not profiler.session.has_modules()):
                cause = "the script failed before any op was timed" if has_failed else None
                raise HloprofError(f"no sample was collected: {cause or self._why_idle}")
            profiler.leave_process()
            profiler.session.end_job(not has_failed, lambda: sys.stdout.flush())
        except HloprofError as error:
            say("error", str(error))
            return False
        finally:
            if profiler:
                profiler.stop_watching()
        return True


def start_from_environment() -> None:
    """A wrong value must not stop the job, which then runs as it would without hloprof."""
    # A child that is forked under `hloprof run` inherits a job that is not its own.
    if _job is not None and _job.process == os.getpid():
        return
    try:
        require_jax(needs_hook=False)
        words = shlex.split(os.environ.get("HLOPROF_OPTIONS", ""))
        default = f"{socket.gethostname()}-{os.getpid()}.hloprof"
        job = Job(Options.for_environment(os.environ["HLOPROF"], words, default))
    except (HloprofError, ValueError) as error:
        place = "" if isinstance(error, HloprofError) else "HLOPROF_OPTIONS: "
        say("error", f"{place}{error}. The job runs without hloprof")
        return
    job.attach()

    def end() -> None:
        job.end(has_failed=hasattr(sys, "last_value"))

    atexit.register(end)
    if multiprocessing.parent_process():  # A forked worker runs these, and not those of `atexit`.
        multiprocessing.util.Finalize(None, end, exitpriority=0)

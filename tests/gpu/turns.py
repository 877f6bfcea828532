"""Processes take turns on the GPU, through a lock on a file."""

import contextlib
import fcntl
import os

LOCK = "HLOPROF_TEST_GPU_LOCK"


@contextlib.contextmanager
def holding(path, kind=fcntl.LOCK_EX):
    with open(path, "a") as file:
        fcntl.flock(file, kind)
        yield file


def shared():
    """For work that uses the GPU and is not timed. A plain compile is such work, as it tunes."""
    return holding(os.environ[LOCK], fcntl.LOCK_SH)


def alone():
    return holding(os.environ[LOCK])


@contextlib.contextmanager
def alone_between_compiles():
    """For a profile of a program that has been compiled: hloprof's own builds need no GPU."""
    from gpu.internals import around_compiles

    @contextlib.contextmanager
    def released():
        fcntl.flock(file, fcntl.LOCK_UN)
        try:
            yield
        finally:
            fcntl.flock(file, fcntl.LOCK_EX)

    with alone() as file, around_compiles(released):
        yield

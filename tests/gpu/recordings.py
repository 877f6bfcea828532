"""Runs the programs in record/, once for all the tests that have a `Recording` as a parameter."""

import concurrent.futures
import dataclasses
import itertools
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import ClassVar

import pytest

import hip_substitutes
import hloprof
from common import ROOT, SAMPLES

# More would not fit in 80 GB.
MOST_AT_ONCE = 12
LONGEST_S = 400
# They time the host, so they need the machine to themselves.
ALONE = ["overhead", "jobs"]
# These also time the host, but keep their turns for all their work, so they can compile together.
IN_TURNS = "step_time"
SLOWEST_FIRST = [
    "gpt2_train",
    "llama",
    "decode",
    "removed",
    "flax_job",
    "held_out",
    "repeated",
    "reductions",
]


def environment(**more):
    """For a process that imports the samples or this package."""
    folders = [more.pop("PYTHONPATH", os.environ.get("PYTHONPATH")), SAMPLES, ROOT / "tests"]
    paths = os.pathsep.join(str(folder) for folder in folders if folder)
    return os.environ | {"PYTHONPATH": paths} | more


def with_pool(name, fraction):
    """The pool of `gpt2_train` would grow by doubling to twice what it needs, and starve others."""
    fixed = {
        "XLA_PYTHON_CLIENT_PREALLOCATE": "true",
        "XLA_PYTHON_CLIENT_MEM_FRACTION": str(fraction),
    }
    return fixed if name == "gpt2_train" else {}


def hip_environment(folder):
    """In which hloprof's ROCm clock runs on an NVIDIA GPU. It needs nvcc."""
    return hip_substitutes.stand_in(Path(tempfile.mkdtemp(prefix="hip", dir=folder)))


def python(*arguments, cwd=None, **env):
    """Gives the finished process, which must succeed."""
    command = [sys.executable, *map(str, arguments)]
    ran = subprocess.run(
        command, cwd=cwd, env=environment(**env), capture_output=True, text=True, timeout=LONGEST_S
    )
    assert ran.returncode == 0, f"{ran.stdout[-2000:]}\n{ran.stderr[-4000:]}"
    return ran


def profile_by(path, command, *arguments, **env):
    python("-m", "hloprof", command, "-o", path, *arguments, **env)
    return hloprof.load(path)


@dataclasses.dataclass(frozen=True)
class Recording:
    recorder: str
    name: str
    folder: ClassVar[Path]

    def _path(self, suffix):
        return self.folder / f"{self.name}.{self.recorder}.{suffix}"

    def make(self):
        if self._path("log").exists():
            return
        began = time.monotonic()
        command = ["-m", "gpu.record", self.recorder, self.name, self._path("json")]
        pool = 0.33 if self.recorder in ("workload", "overhead", "step_time") else 0.22
        # Kept profiles become fixtures, so they name files without their folders.
        env = with_pool(self.name, pool) | {"JAX_HLO_SOURCE_FILE_CANONICALIZATION_REGEX": ".*/"}
        try:
            env |= hip_environment(self.folder) if self.name == "rocm" else {}
            said = python(*command, cwd=SAMPLES, **env).stderr
        except (AssertionError, OSError, subprocess.SubprocessError) as failure:
            said = str(failure)
        self._path("log").write_text(f"{said}\nIt took {time.monotonic() - began:.0f} s\n")

    def found(self):
        """What its recorder returned."""
        if not self._path("json").exists():
            pytest.fail(f"{self} failed:\n{self._path('log').read_text()}", pytrace=False)
        return json.loads(self._path("json").read_text())

    def profile(self, stem):
        self.found()
        return hloprof.load(self.folder / f"{stem}.hloprof")


def needed_by(item):
    """The recordings among a test's parameters, also those in a tuple."""
    parameters = item.callspec.params.values() if hasattr(item, "callspec") else ()
    groups = (value if isinstance(value, tuple) else (value,) for value in parameters)
    return [value for group in groups for value in group if isinstance(value, Recording)]


def make(recordings):
    def place(recording):
        return [*SLOWEST_FIRST, recording.name].index(recording.name), str(recording)

    ordered = sorted(recordings, key=place)
    side_by_side = [it for it in ordered if it.recorder not in ALONE]
    side_by_side.sort(key=lambda it: it.recorder == IN_TURNS)
    at_once = min(MOST_AT_ONCE, len(os.sched_getaffinity(0)))
    with concurrent.futures.ThreadPoolExecutor(at_once) as pool:
        for _, batch in itertools.groupby(side_by_side, lambda it: it.recorder == IN_TURNS):
            list(pool.map(Recording.make, batch))
    for recording in ordered:
        recording.make()


def each(argument, recordings):
    """Runs a test for each of the recordings."""
    return pytest.mark.parametrize(argument, recordings, ids=lambda recording: recording.name)

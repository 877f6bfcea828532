"""A job of samples/jobs: its time as written and fixed, and its profile in two modes."""

import json
import re
from pathlib import Path

from common import ROOT, SAMPLES
from gpu import recordings

TIMED_JOB = Path(recordings.__file__).with_name("timed_job.py")


def run(script, folder, *options, profile=None, mode="probe"):
    """Gives the job's own figures."""
    witness = folder / f"{script.stem}.witness"
    under = ["-m", "hloprof", "run", f"--mode={mode}", "-o", folder / profile] if profile else []
    # Every run of a job then has the same kernels.
    tuned = f"--xla_gpu_per_fusion_autotune_cache_dir={folder / script.stem}.tuned"
    # With all folders cut from paths, Flax's lines would pass for the user's.
    env = {"XLA_FLAGS": tuned, "JAX_HLO_SOURCE_FILE_CANONICALIZATION_REGEX": re.escape(f"{ROOT}/")}
    said = recordings.python(*under, TIMED_JOB, script, witness, *options, **env).stdout
    time, unit = re.search(r"([\d.]+) (µs|ms) a ", said).groups()
    return json.loads(witness.read_text()) | {"us": float(time) * {"µs": 1, "ms": 1e3}[unit]}


def record(name, folder):
    script = SAMPLES / "jobs" / f"{name}.py"
    return {
        "written": run(script, folder),
        "fixed": None if name == "healthy" else run(script, folder, "--fixed"),
        "probe": run(script, folder, profile=f"{name}.probe.hloprof"),
        "trace": run(script, folder, profile=f"{name}.trace.hloprof", mode="trace"),
    }

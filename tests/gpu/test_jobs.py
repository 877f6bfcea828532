"""Real jobs under HLOPROF: each stays as it was, and all that it ran is counted."""

import concurrent.futures
import contextlib
import itertools
import json
import re
import subprocess
import sys

import pytest

import hloprof
from common import SAMPLES, faults
from gpu import long_loop, threaded_job
from gpu.figures import AtMost
from gpu.recordings import python

STEPS, WINDOW = 50, 10
NOISE_MARGIN = 2
# What the host holds if other jobs delay a drain until the buffer is full.
FULL_DRAIN_MB = 2**21 * 300 / 1e6
# XLA:CPU would make one kernel of the loop.
OP_BY_OP = "--xla_backend_extra_options=xla_cpu_small_while_loop_byte_threshold=0"
RIVAL = """
import itertools, jax, jax.numpy as jnp
x = jnp.ones((2048, 2048))
for scale in itertools.count():
    step = jax.jit(lambda x: jnp.tanh(x @ x * scale))
    jax.block_until_ready([step(x).sum() for _ in range(20)])
"""


@pytest.mark.gpu
def test_a_flax_job_learns_as_in_a_plain_run(tmp_path, figures):
    """Plain runs differ too, by their atomic adds and by the kernels that each has tuned."""
    plain, modes = ["a", "b", "c"], {"probe": "probe", "window": "probe", "stamp": "stamp"}

    def train(name):
        options = f"-o {tmp_path / name}" + f" --skip 10 --steps {WINDOW}" * (name == "window")
        job = [SAMPLES / "flax_job.py", f"--steps={STEPS}"]
        ran = python(*job, HLOPROF=modes.get(name, ""), HLOPROF_OPTIONS=options)
        return name, [float(loss) for loss in re.findall(r"\d: loss (\S+)", ran.stdout)]

    with concurrent.futures.ThreadPoolExecutor(3) as pool:
        losses = dict(pool.map(train, [*modes, *plain]))

    def apart(one, other):
        return max(abs(a - b) for a, b in zip(losses[one], losses[other], strict=True))

    for name in modes:
        profile = hloprof.load(tmp_path / name)
        steps = {step["module"]: step["count"] for step in profile.steps()}
        assert steps["jit_train_step"] == (WINDOW if name == "window" else STEPS)
        assert faults(profile) == []
        rows = profile.rows(modules="jit_train_step")
        assert any(row["self_us"] for row in rows) == (name != "stamp")
    noise = max(itertools.starmap(apart, itertools.combinations(plain, 2)))
    nearest = {name: min(apart(name, other) for other in plain) for name in modes}
    cells = {name: AtMost(found, NOISE_MARGIN * noise) for name, found in nearest.items()}
    figures("flax", "flax_job", **cells, plain=noise, first=losses["a"][0], last=losses["a"][-1])


def run_job(folder, job, *arguments):
    """Gives what it printed, and its profile."""
    env = {"HLOPROF": "stamp", "HLOPROF_OPTIONS": f"-o {folder / 'p'}", "XLA_FLAGS": OP_BY_OP}
    return python("-m", job.__name__, *arguments, **env).stdout, hloprof.load(folder / "p")


def counted_ops(profile, trips):
    """The rows of `long_loop.trip`, each of which must have been counted in every trip."""
    ops = [row for row in profile.rows() if row["opcode"] in ("sine", "cosine")]
    assert ([row["count"] for row in ops], faults(profile)) == ([trips] * long_loop.OPS, [])
    return ops


def run_loop(folder, trips, calls):
    """Gives the host's peak after each call."""
    printed, profile = run_job(folder, long_loop, trips, calls)
    peaks, pools = zip(*map(json.loads, printed.splitlines()), strict=True)
    counted_ops(profile, trips * calls)
    assert len(set(pools)) == 1
    return peaks


@pytest.mark.gpu
def test_a_loop_that_would_fill_the_buffer_loses_no_sample(tmp_path):
    run_loop(tmp_path, trips=10_000, calls=5)


@pytest.mark.gpu
@pytest.mark.timed
def test_side_stamps_lose_none_of_ten_million_samples(tmp_path):
    run_loop(tmp_path, trips=2_000, calls=100)
    assert "side" in {row["stamps"] for row in hloprof.load(tmp_path / "p").rows()}


@pytest.mark.gpu
@pytest.mark.timed
def test_side_stamps_work_from_threads_and_inside_jax_profiler(tmp_path):
    _, profile = run_job(tmp_path, threaded_job)
    trips = 3 * threaded_job.THREADS * threaded_job.CALLS * threaded_job.TRIPS
    kernels = {op["fusion"] for op in counted_ops(profile, trips)}
    rows = [row for row in profile.rows(modules="jit_step") if row["name"] in kernels]
    assert "side" in {row["stamps"] for row in rows}
    # All do the same work, so a late stamp would stand out. The first finds the cache cold.
    times = sorted(row["time_us"] for row in rows)
    assert times[-2] - times[0] < 2 * max(row["error_us"] for row in rows)


@pytest.mark.bench
@pytest.mark.timed
@pytest.mark.parametrize("rivals", [0, 6])
def test_memory_over_a_few_long_calls(rivals, tmp_path, figures):
    with contextlib.ExitStack() as running:
        for _ in range(rivals):
            rival = running.enter_context(subprocess.Popen([sys.executable, "-c", RIVAL]))
            running.callback(rival.kill)
        peaks = run_loop(tmp_path, trips=50_000, calls=4)
    row = f"Beside {rivals} other jobs" if rivals else "Alone"
    growth = AtMost(peaks[-1] / peaks[0], 1.05, 1 + FULL_DRAIN_MB / peaks[0] if rivals else None)
    figures("long_calls", row, peaks_mb=peaks, growth=growth)

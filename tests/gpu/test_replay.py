"""`hloprof replay` of whole dumps, of an old one, and of a live run's module."""

import pytest

from common import SAMPLES
from gpu.figures import AtMost
from gpu.recordings import Recording, each, profile_by, with_pool
from workloads import WORKLOADS

OTHER_FORMS = ["gpt2_forward.dump_to", "gpt2_forward.before_optimizations"]
# Its 20 GB do not fit beside the other tests.
LARGE = {"gpt2_train": pytest.mark.bench(needs_gpu=True)}
SAME_US, SAME_SHARE = 0.3, 0.1


def kernels_of(profile):
    """Of its most expensive module."""
    rows = profile.rows()
    return [row for row in rows if row["module_id"] == rows[0]["module_id"] and not row["fusion"]]


@pytest.mark.parametrize(
    "name",
    [pytest.param(it, marks=LARGE.get(it, pytest.mark.gpu)) for it in [*WORKLOADS, *OTHER_FORMS]],
)
def test_a_dump_runs_whole_with_probes(name, tmp_path):
    (dump,) = (SAMPLES / "dumps").glob(f"{name}.hlo*")
    profile = profile_by(tmp_path / "p", "replay", dump, **with_pool(name, 0.25))
    assert [it for it in profile.warnings if "run whole" in it or "mode failed" in it] == []
    kernels = kernels_of(profile)
    assert all(row["time_us"] is not None for row in kernels if row["count"])
    assert any(row["base_us"] is not None for row in kernels)


@pytest.mark.gpu
def test_an_old_dump_runs_in_part_and_lists_the_rest(tmp_path):
    dump = SAMPLES / "dumps/flax_gpt2.jax-0.6.2.hlo"
    kernels = kernels_of(profile_by(tmp_path / "p", "replay", dump, "--mode=stamp"))
    rest = [row for row in kernels if row["time_us"] is None]
    assert 0 < len(rest) < len(kernels)
    assert all("not replayed" in row["note"] for row in rest)


@pytest.mark.gpu
@pytest.mark.timed
@each("run", [Recording("workload", "gpt2_forward")])
def test_a_replay_gives_the_times_of_the_live_run(run, tmp_path, figures):
    """The live run's own module, as autotuning may choose other kernels than a stored one has."""
    live = run.profile(f"{run.name}.stamp")
    (tmp_path / "live.hlo").write_text(live.hlo())
    replayed = profile_by(tmp_path / "p", "replay", tmp_path / "live.hlo", "--mode=stamp")
    pairs = [(row["time_us"], replayed[row["name"]]["time_us"]) for row in kernels_of(live)]
    far = [pair for pair in pairs if pair[1] != pytest.approx(pair[0], SAME_SHARE, SAME_US)]
    worst_us = max(abs(a - b) for a, b in pairs)
    figures("replay", run.name, kernels=len(pairs), far=AtMost(len(far), 0), worst_us=worst_us)

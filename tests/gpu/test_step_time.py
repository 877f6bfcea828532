"""What stamps add to a job's step, beside what jax.profiler adds."""

import numpy as np
import pytest

from common import faults
from gpu.figures import AtMost
from gpu.programs import TIMED_PROGRAMS
from gpu.recordings import Recording, each

pytestmark = pytest.mark.bench
RUNS = [Recording("step_time", name) for name in TIMED_PROGRAMS]
MOST_FOR_A_FEW_STAMPS = 0.003
# docs/figures.md names their limits. They must still cost less than stamps in line.
KNOWN_MISSES = ("gpt2_train", "flax_job", "chain", "scan_rnn", "gpt2_forward", "sampling")


def target(name, peer):
    return {
        "gpt2_train": min(peer, 0.008),
        "flax_job": peer,
        "chain": peer,
        "scan_rnn": 0.2,
        "gpt2_forward": 0.05,
        "convnet": 2 * peer,
        "sampling": 2 * peer,
    }.get(name)


@each("run", RUNS)
def test_step_time(run, figures):
    found = run.found()
    cells = {way: it["added"] for way, it in found.items()}
    cells |= {f"{way}_error": it["error"] for way, it in found.items()}
    targets = dict.fromkeys(found.keys() & {"sparse", "ten_ops"}, MOST_FOR_A_FEW_STAMPS)
    targets["every_op"] = cells["target"] = target(run.name, cells["traced"])
    for way, most in targets.items():
        is_known = way == "every_op" and run.name in KNOWN_MISSES
        if most is not None:
            tolerated = cells["in_line"] if is_known else most + found[way]["error"]
            cells[way] = AtMost(cells[way], most, tolerated)

    profile = run.profile(f"{run.name}.every_op")
    assert faults(profile) == []
    (step,), rows = profile.steps(), [it for it in profile.rows() if it["stamps"]]
    counts = [it["count"] / step["count"] for it in rows]
    plain_us = found["every_op"]["plain_us"]
    all_us = found["every_op"]["added"] * plain_us
    figures(
        "stamp_cost",
        run.name,
        ops=sum(counts),
        side=np.average([it["stamps"] == "side" for it in rows], weights=counts),
        each_us=all_us / sum(counts),
        all_us=all_us,
        added_us=step["added_us"],
    )
    figures("overhead", run.name, **cells, plain_us=plain_us)

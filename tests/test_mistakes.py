"""The programs of samples/mistakes, at their size for a CPU."""

import numpy as np
import pytest

from common import SAMPLES
from mistakes import HEALTHY, HELD_OUT, MISTAKES, build


def results(name, fixed):
    """Of three steps, so that the state which a step leaves is compared too."""
    step = build(name, fixed)
    return np.stack([np.array(step(), np.float32) for _ in range(3)])


@pytest.mark.sampled(18)
@pytest.mark.parametrize("name", MISTAKES + HELD_OUT)
def test_a_fix_keeps_the_results(name):
    written = results(name, fixed=False)
    assert np.isfinite(written).all()
    np.testing.assert_allclose(results(name, fixed=True), written, rtol=2e-3, atol=1e-5)


@pytest.mark.parametrize("name", HEALTHY)
@pytest.mark.sampled(3)
def test_a_healthy_program_runs(name):
    assert np.isfinite(results(name, fixed=False)).all()


def test_each_program_is_listed_and_only_mistakes_are_marked():
    sources = {path.stem: path.read_text() for path in (SAMPLES / "mistakes").glob("[!_]*.py")}
    assert sorted(sources) == sorted([*MISTAKES, *HELD_OUT, *HEALTHY, "parts"])
    marked = [name for name, source in sources.items() if "# mistake\n" in source]
    assert sorted(marked) == sorted(MISTAKES + HELD_OUT)

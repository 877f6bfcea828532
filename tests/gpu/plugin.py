"""Makes `pytest -m gpu` and `pytest -m bench` plain commands.

First the recordings that the chosen tests need are made, taking turns on the GPU.
Then the tests run side by side, and last those marked `timed`, one at a time.
"""

import json
import os
from pathlib import Path

import pytest

from gpu import figures as figure_rows
from gpu import recordings, turns

# Each holds over a gigabyte of the GPU's memory.
MOST_WORKERS = {"gpu": 12, "bench": 3}
# Of the other files, these behave differently on a GPU. The slowest come first.
ORDER = [
    *("gpu/test_jobs.py", "gpu/test_import.py", "gpu/test_pgle.py", "test_special_programs.py"),
    *("gpu/test_replay.py", "test_unbroken.py", "test_trace.py", "test_probe.py", "test_replay.py"),
    *("test_command.py::test_steps_that_nothing_waits_for", "test_measure.py", "test_split.py"),
    *("test_random_fusions.py", "test_parts.py", "test_cures.py"),
    *(f"test_trace_mode.py::test_{it}" for it in ("two", "the", "names", "it_takes", "a_signal")),
    *(f"test_wall_clock.py::test_a_{it}" for it in ("slow_line", "recompile")),
]


def pytest_addoption(parser):
    group = parser.getgroup("hloprof")
    group.addoption(
        "--keep",
        type=Path,
        help="keep profiles and traces in this folder, and use those that it has again",
    )
    group.addoption(
        "--figures",
        type=Path,
        default="target/figures",
        help="the folder for gpu.json or bench.json (default: %(default)s)",
    )
    group.addoption(
        "--without-gpu",
        action="store_true",
        help="skip nothing for want of a GPU, as when judging kept recordings again",
    )


def _is_ours(config):
    return config.option.markexpr in MOST_WORKERS


@pytest.hookimpl(wrapper=True)
def pytest_cmdline_main(config):
    option = config.option
    if _is_ours(config) and not hasattr(config, "workerinput"):
        os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
        path = option.figures.absolute() / f"{option.markexpr}.json"
        config.pluginmanager.register(figure_rows.Writer(path))
        if getattr(option, "numprocesses", 0) is None:
            option.numprocesses = min(MOST_WORKERS[option.markexpr], len(os.sched_getaffinity(0)))
            option.maxschedchunk = 1
    return (yield)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    def place(item):
        listed = (at for at, start in enumerate(ORDER) if item.nodeid.startswith(f"tests/{start}"))
        return next(listed, len(ORDER))

    if _is_ours(config):
        items.sort(key=lambda item: (bool(item.get_closest_marker("timed")), place(item)))
        for item in items:
            if place(item) < len(ORDER) and not item.get_closest_marker("bench"):
                item.add_marker("gpu")


def _lacks_gpu(item):
    import jax

    is_long_check = any(mark.kwargs.get("needs_gpu") for mark in item.iter_markers("bench"))
    is_needed = item.get_closest_marker("gpu") or is_long_check or recordings.needed_by(item)
    return is_needed and not item.config.option.without_gpu and jax.default_backend() != "gpu"


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item):
    if _lacks_gpu(item):
        pytest.skip("it needs an NVIDIA GPU, and JAX has found none")


@pytest.fixture(scope="session")
def kept(request, tmp_path_factory):
    """The folder that all workers share, with the recordings in it."""
    config, own = request.config, tmp_path_factory.getbasetemp()
    folder = config.option.keep or (own.parent if hasattr(config, "workerinput") else own)
    folder = folder.absolute()
    folder.mkdir(parents=True, exist_ok=True)
    os.environ[turns.LOCK] = str(folder / "gpu.lock")
    recordings.Recording.folder = folder
    items = [item for item in request.session.items if not _lacks_gpu(item)]
    # The first worker makes them, and the others wait.
    with turns.holding(folder / "recordings.lock"):
        if not (machine := folder / "machine.json").exists():
            machine.write_text(json.dumps(figure_rows.this_machine()))
        needed = {recording for item in items for recording in recordings.needed_by(item)}
        recordings.make(needed)
    return folder


@pytest.fixture(autouse=True)
def _turn_on_the_gpu(request):
    if not _is_ours(request.config):
        yield
        return
    request.getfixturevalue("kept")
    with turns.alone() if request.node.get_closest_marker("timed") else turns.shared():
        yield


@pytest.fixture
def figures(request, kept):
    """Adds a row to a table of docs/figures.md, and then judges its targets."""
    machine = json.loads((kept / "machine.json").read_text())

    def add(table, row, **cells):
        entry = figure_rows.entry(machine, table, row, cells)
        request.node.user_properties.append((figure_rows.PROPERTY, entry))
        figure_rows.judge(cells)

    return add

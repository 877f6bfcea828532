"""`diff` marks a real change, and nothing between two processes of one program."""

import pytest

import hloprof
from gpu.record.again import EDITS
from gpu.recordings import Recording, each
from workloads import WORKLOADS

pytestmark = pytest.mark.gpu
# Their steps really differ, by how busy the other recordings keep the host.
WAITING_FOR_THE_HOST = ("convnet", "sampling")


def compare(cli, run, *stems):
    """Gives the program's changes, and the command's exit status."""
    program = hloprof.diff(*map(run.profile, stems)).programs[0]
    paths = [run.folder / f"{stem}.hloprof" for stem in stems]
    return program, cli("diff", *paths, "--fail-above=5%").returncode


@pytest.mark.parametrize(
    ("run", "again"),
    [(Recording("workload", name), Recording("again", name)) for name in WORKLOADS],
    ids=list(WORKLOADS),
)
def test_nothing_is_marked_between_two_processes(run, again, cli):
    again.found()
    program, status = compare(cli, run, run.name, f"{run.name}.again")
    # The autotuner may give a matmul to Triton in one process and to cuBLAS in the other.
    retuned = [it for it in program["changes"] if "a custom-call" in (it["note"] or "")]
    assert [it["name"] for it in program["changes"] if it not in retuned] == []
    if run.name not in WAITING_FOR_THE_HOST and not retuned:
        assert (program["is_step_marked"], status) == (False, 0)


@each("run", [Recording("again", name) for name in EDITS])
def test_a_slow_tan_is_named_first(run, cli):
    edit = EDITS[run.name][0]
    before, after = ("tame", "again") if edit == "tame" else ("again", edit)
    program, status = compare(cli, run, f"{run.name}.{before}", f"{run.name}.{after}")
    assert (program["changes"][0]["opcode"], status) == ("tan", 1)

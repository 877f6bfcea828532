"""`import` finds the ops in a trace with CUDA graphs on.

The truth is a trace of the same module with graphs off, in which XLA names each kernel's op.
"""

import pytest

from gpu.figures import AtMost
from gpu.recordings import Recording, profile_by
from workloads import WORKLOADS

pytestmark = pytest.mark.gpu


def kernels_by_op(stem, *options):
    """Copies are left out: a graph makes them with other means than a stream."""
    rows = profile_by(f"{stem}.hloprof", "import", f"{stem}.xplane.pb", *options).rows()
    details = {row["name"]: row["kernel_details"] for row in rows if row["kernel_details"]}
    return {op: [kernel["name"] for kernel in kernels] for op, kernels in details.items()}


@pytest.mark.parametrize("name", WORKLOADS)
def test_each_op_gets_its_own_kernels(name, kept, figures):
    # No time counts here, so it is recorded beside the other tests.
    traces = Recording("traces", name)
    traces.make()
    traces.found()
    graphs = kept / f"{name}.graphs"
    found = kernels_by_op(graphs, "--hlo", f"{graphs}.hlo")
    expected = kernels_by_op(kept / f"{name}.nographs")
    wrong = [op for op in expected if found.get(op) != expected[op]]
    print(wrong)
    assert expected
    figures("import", name, ops=len(expected), wrong=AtMost(len(wrong), 0))

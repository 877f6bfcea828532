"""Shows how the time and the memory of `import` grow from one to ten million events.

Each trace repeats the launches of one real step: 18 kernels in a CUDA graph, whose ops only the
schedule can name.
"""

import itertools
import shutil
import sqlite3
import subprocess
import sys
import zipfile

import jax
import numpy as np
import pytest

import hloprof
from common import ROOT, SAMPLES
from gpu.figures import AtMost

pytestmark = [
    pytest.mark.bench,
    pytest.mark.timed,
    pytest.mark.skipif(not shutil.which("cargo"), reason="it builds the command"),
]

TRACES = SAMPLES / "traces"
PERIOD_NS, KERNEL_NS = 5000, 4000
MODULE = "XlaModule:#hlo_module=jit__gpt2,program_id=1#"
# A child inherits its parent's peak, so a small process starts the command.
COST = """import resource as r, subprocess as s, sys
s.run(sys.argv[1:], stdout=s.DEVNULL, check=True)
used = r.getrusage(r.RUSAGE_CHILDREN)
print(used.ru_utime + used.ru_stime, 1024 * used.ru_maxrss)"""


@pytest.fixture(scope="module")
def step():
    """Each kernel's name and its op's."""
    subprocess.run(["cargo", "build", "-q", "--release", "--bin=hloprof"], cwd=ROOT, check=True)
    space = jax.profiler.ProfileData.from_file(str(TRACES / "gpt2_forward.nographs.xplane.pb"))
    lines = space.find_plane_with_name("/device:GPU:0").lines
    events = sorted((it for line in lines for it in line.events), key=lambda it: it.start_ns)
    return [(it.name, dict(it.stats)["hlo_op"]) for it in events[:18]]


def launches(step, count):
    """Each one's start, and its place in the step."""
    return zip(range(0, count * PERIOD_NS, PERIOD_NS), itertools.cycle(range(len(step))))


def varint(number):
    bytes_ = [number >> shift & 127 | 128 for shift in range(0, number.bit_length() or 1, 7)]
    return bytes([*bytes_[:-1], bytes_[-1] & 127])


def field(tag, value):
    if isinstance(value, int):
        return bytes([tag << 3]) + varint(value)
    return bytes([tag << 3 | 2]) + varint(len(value)) + value


def xplane(path, step, count):
    def names(tag, texts):
        entry = (field(1, n) + field(2, field(2, it.encode())) for n, it in enumerate(texts, 1))
        return b"".join(field(tag, it) for it in entry)

    texts = ["kernel_details", "regs:32", "hlo_op", "command_buffer", "hlo_module", "jit__gpt2"]
    rest = field(3, 1000 * KERNEL_NS)
    rest += b"".join(field(4, field(1, key) + field(7, key + 1)) for key in (1, 3, 5))
    events = (field(1, at + 1) + field(2, 1000 * ns) + rest for ns, at in launches(step, count))
    line = b"".join(field(4, it) for it in events)
    plane = field(2, b"/device:GPU:0") + names(4, [it for it, _ in step]) + names(5, texts)
    path.write_bytes(field(1, plane + field(3, line)))


def table(header, line):
    def write(path, step, count):
        with path.open("w") as file:
            file.write(header + "\n")
            rows = ((ns, ns + KERNEL_NS, step[at][0]) for ns, at in launches(step, count))
            file.writelines(itertools.starmap(line.format, rows))

    return write


def database(script):
    """The script finds the launches in `all_`, and the kernels' names in `StringIds`."""

    def write(path, step, count):
        with sqlite3.connect(path) as file:
            file.execute("CREATE TABLE StringIds (id, value)")
            file.executemany("INSERT INTO StringIds VALUES (?, ?)", enumerate(it for it, _ in step))
            file.executescript(f"""CREATE TEMP VIEW all_ AS
                WITH RECURSIVE n(i) AS (SELECT 0 UNION ALL SELECT i + 1 FROM n LIMIT {count})
                SELECT i, i * {PERIOD_NS} AS start, i * {PERIOD_NS} + {KERNEL_NS} AS end,
                    i % {len(step)} AS place FROM n; {script}""")

    return write


NSYS = f"""
    CREATE TABLE CUPTI_ACTIVITY_KIND_KERNEL AS SELECT start, end, place AS demangledName,
        i AS correlationId FROM all_;
    CREATE TABLE CUPTI_ACTIVITY_KIND_RUNTIME AS SELECT start, 1 AS globalTid, i AS correlationId
        FROM all_;
    CREATE TABLE NVTX_EVENTS AS SELECT start, end + 17 * {PERIOD_NS} AS end, 1 AS globalTid,
        '{MODULE}' AS text FROM all_ WHERE place = 0;"""
ROCPD = """
    CREATE TABLE rocpd_info_agent (type);
    CREATE TABLE kernels AS SELECT start, end, value AS name, 'GPU' AS agent_type,
        0 AS agent_type_index FROM all_ CROSS JOIN StringIds ON id = place;
    DROP TABLE StringIds;"""


def archive(path, step, count):
    pandas = pytest.importorskip("pandas")
    pytest.importorskip("pyarrow")
    size = len(step) + 1
    ids = np.arange(count // len(step) * size)
    places, names = ids % size, [MODULE, *(f"Thunk:#hlo_op={op}#" for _, op in step)]
    ranges = {"Text": pandas.Categorical.from_codes(places, names), "PID": 1, "TID": 1}
    ranges |= {"Start": ids * PERIOD_NS, "End": ids * PERIOD_NS + KERNEL_NS, "Range ID": ids}
    ranges |= {"Parent ID": np.where(places > 0, ids - places, -1)}
    with zipfile.ZipFile(path, "w") as file:
        file.writestr("nvtx_gpu_proj_trace/trace.parquet", pandas.DataFrame(ranges).to_parquet())


WRITERS = {
    "xplane.pb": xplane,
    "nsys export": database(NSYS),
    "cuda_gpu_trace": table("Start (ns),End,Duration (ns),GrdX,Name", '{},{},4000,8,"{}"\n'),
    "nsys-jax": archive,
    "rocpd": database(ROCPD),
    "kernel_trace.csv": table(
        "Start_Timestamp,End_Timestamp,Agent_Id,Kernel_Name", '{},{},2,"{}"\n'
    ),
}


@pytest.mark.parametrize("kind", WRITERS)
def test_time_and_memory_grow_linearly(kind, step, tmp_path, figures):
    def cost(events):
        trace, saved, steps = tmp_path / "trace", tmp_path / "p", events // len(step)
        WRITERS[kind](trace, step, steps * len(step))
        call = [ROOT / "target/release/hloprof", "import", trace, "-o", saved]
        call += ["--hlo", TRACES / "gpt2_forward.hlo"]
        said = subprocess.check_output([sys.executable, "-c", COST, *call])
        trace.unlink()
        rows = [row for row in hloprof.load(saved).rows() if row["time_us"]]
        assert {row["name"]: row["count"] for row in rows} == {op: steps for _, op in step}
        return map(float, said.split())

    (seconds, bytes_), (more_seconds, more_bytes) = cost(1_000_000), cost(10_000_000)
    # Runs on a shared machine differ by a quarter.
    time = AtMost(more_seconds / seconds, 12, tolerated=15)
    growth = {"time": time, "memory": AtMost(more_bytes / bytes_, 12)}
    figures("import_speed", kind, seconds=more_seconds, gb=more_bytes / 1e9, **growth)

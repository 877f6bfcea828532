"""Times parsing, stamping and printing `gpt2_train.hlo` against jaxlib's parsing and printing.

It also shows how time and memory grow with a module ten times as large. A module is rewritten
once, so the targets are for the first call in a new process, timed inside it. The contestants take
turns, so that a busy machine slows them alike.
"""

import gzip
import re
import shutil
import statistics
import subprocess
import sys
import time

import pytest

from common import ROOT, SAMPLES
from gpu.figures import AtLeast, AtMost

pytestmark = [
    pytest.mark.bench,
    pytest.mark.timed,
    pytest.mark.skipif(not shutil.which("cargo"), reason="it builds the rewriter"),
]

BUILT = ROOT / "target/release"
ROUNDS = 31
JAXLIB = """import sys, time; from jaxlib import _hlo
for _ in range(int(sys.argv[2])):
    text, began = open(sys.argv[1]).read(), time.perf_counter()
    _hlo.hlo_module_from_text(text).to_string()
    took = time.perf_counter() - began
print(took)"""
# A child inherits its parent's peak, so a small process starts the command.
PEAK = """import resource as r, subprocess as s, sys
s.run(sys.argv[1:], stdout=s.DEVNULL, check=True)
print(r.getrusage(r.RUSAGE_CHILDREN).ru_maxrss)"""


def enlarged(text, times):
    """Copies of every computation, and one entry that holds as many copies of its own ops."""
    start, entry = text.index("\n%"), text.index("\nENTRY")
    body = text[text.index("{\n", entry) + 1 : text.rindex("\n}")].replace("ROOT ", "")
    count = body.count(" parameter(")

    def copy(part, number):
        return re.sub(r"%[\w.-]+", rf"\g<0>.c{number}", part)

    def renumbered(number):
        return re.sub(r"(?<= parameter\()\d+", lambda n: str(int(n[0]) + number * count), body)

    return (
        f"HloModule large, is_scheduled=true{text[text.index(chr(10)) : start]}"
        + "".join(copy(text[start:entry], number) for number in range(times))
        + "\nENTRY %main {"
        + "".join(copy(renumbered(number), number) for number in range(times))
        + "\n}\n"
    )


def reported(*call):
    return float(subprocess.check_output(list(map(str, call))))


def command(path):
    return [BUILT / "hloprof", "instrument", path, "--mode=stamp"]


def whole_command(path):
    began = time.perf_counter()
    subprocess.check_call(command(path), stdout=subprocess.DEVNULL)
    return time.perf_counter() - began


@pytest.fixture(scope="module")
def modules(tmp_path_factory):
    build = ["cargo", "build", "-q", "--release", "--bin=hloprof", "--example=stamp_timer"]
    subprocess.run([*build, "-p=hloprof-cli", "-p=hloprof-instrument"], cwd=ROOT, check=True)
    text = gzip.decompress((SAMPLES / "dumps/gpt2_train.hlo.gz").read_bytes()).decode()
    small, large = (tmp_path_factory.mktemp("rewriter") / name for name in ("small", "large"))
    small.write_text(text)
    large.write_text(enlarged(text, 10))
    return small, large


def test_the_rewriter_is_ten_times_as_fast_as_jaxlib(modules, figures):
    timer = BUILT / "examples/stamp_timer"

    def one_round():
        small, jaxlib = modules[0], (sys.executable, "-c", JAXLIB)
        first, third = (reported(*jaxlib, small, calls) for calls in (1, 3))
        ours = [[reported(timer, path, calls) for path in modules] for calls in (1, 3)]
        whole = [whole_command(path) for path in modules]
        return {
            "first": first / ours[0][0],
            "third": third / ours[1][0],
            "described": first / reported(timer, small, 1, "describe"),
            "command": first / whole[0],
            "first_growth": ours[0][1] / ours[0][0],
            "third_growth": ours[1][1] / ours[1][0],
            "command_growth": whole[1] / whole[0],
        }

    rounds = [one_round() for _ in range(ROUNDS)]
    cells = {name: statistics.median(it[name] for it in rounds) for name in rounds[0]}
    # Runs on a shared machine differ by a tenth.
    cells["first"] = AtLeast(cells["first"], 10, tolerated=9)
    cells["first_growth"] = AtMost(cells["first_growth"], 12, tolerated=13)
    for path in modules:
        peak = 1024 * reported(sys.executable, "-c", PEAK, *command(path))
        cells[f"{path.name}_memory"] = AtMost(peak / path.stat().st_size, 10)
    figures("rewriter", "gpt2_train", **cells)

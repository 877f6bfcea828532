"""Runs a job of samples/jobs, or one like them, and times it as a witness beside hloprof.

It takes the script, a file for what it finds, and the script's options. The job has the GPU to
itself from its second step.
"""

import fcntl
import importlib
import json
import os
import runpy
import sys
import time
from pathlib import Path

import jax

from gpu import turns

script, output = map(Path, sys.argv[1:3])
sys.path.insert(0, str(script.parent))
spans = []
jax.monitoring.register_event_time_span_listener(
    lambda event, start, end, **_: spans.append((start, end))
)


def in_turn(step):
    def call(number):
        if number == 1:
            fcntl.flock(turn, fcntl.LOCK_EX)
        return step(number)

    return call


with turns.shared() as turn:
    driver = importlib.import_module("loop" if (script.parent / "loop.py").exists() else "common")
    drive = driver.drive
    driver.drive = lambda *all: drive(*(in_turn(it) if callable(it) else it for it in all))
    runpy.run_path(os.fspath(script), run_name="__main__")
    output.write_text(json.dumps({"whole_us": 1e6 * (time.time() - min(spans)[0])}))

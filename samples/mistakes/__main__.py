"""Runs one of the programs in an ordinary loop that knows nothing of the profiler."""

import argparse

import jax

from mistakes import HEALTHY, HELD_OUT, MISTAKES, build

parser = argparse.ArgumentParser(prog="python -m mistakes", description=__doc__)
parser.add_argument("name", choices=MISTAKES + HELD_OUT + HEALTHY)
parser.add_argument("--fixed", action="store_true", help="run it without its mistake")
parser.add_argument("--steps", type=int, default=20)
options = parser.parse_args()
step = build(options.name, options.fixed)
for _ in range(options.steps):
    jax.block_until_ready(step())

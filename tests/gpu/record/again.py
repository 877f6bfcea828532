"""A workload in a second process, as written and after an edit, for `diff`."""

import concurrent.futures
import contextlib
import runpy
import tempfile
from pathlib import Path

import jax

import hloprof
from common import SAMPLES
from gpu import turns
from gpu.programs import WORKLOADS, jitted_as

_GELU = '            x = x + _dense(block["down"], hidden)\n'
_TAN = ("tan", _GELU, "            hidden += 1e-3 * jnp.tan(hidden * 1e9)\n" + _GELU)
EDITS = {
    "planted": ("tame", "(x * 3.0 + y) * 1e9", "(x * 3.0 + y) * 0.1"),
    "gpt2_forward": _TAN,
    "gpt2_train": _TAN,
}
"""The edit's name, what it replaces in workloads.py, and by what."""


def record(name, folder):
    text = (SAMPLES / "workloads.py").read_text()
    with tempfile.TemporaryDirectory() as scratch:
        with turns.shared():
            function, arguments = WORKLOADS[name]()
            versions = {"again": (jitted_as(name, function), SAMPLES)}
            if name in EDITS:
                edit, old, new = EDITS[name]
                (edited := Path(scratch, "workloads.py")).write_text(text.replace(old, new))
                function, _ = runpy.run_path(str(edited))["WORKLOADS"][name]()
                versions[edit] = (jitted_as(name, function), scratch)
            with concurrent.futures.ThreadPoolExecutor() as pool:
                lowered = (jitted.lower(*arguments) for jitted, _ in versions.values())
                list(pool.map(jax.stages.Lowered.compile, lowered))
        for version, (jitted, sources) in versions.items():
            with contextlib.chdir(sources), turns.alone_between_compiles():
                profile = hloprof.measure(jitted)(*arguments)[1]
            profile.save(folder / f"{name}.{version}.hloprof")

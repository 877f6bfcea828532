import os
import subprocess
import sys
import textwrap

import pytest
from jax.extend.xla import PipelineStage, register_hlo_module_transformation

from hloprof._jax_private import module_name, text_to_proto

_stand_in = {}


@pytest.fixture(scope="session", autouse=True)
def _hook_ahead_of_hloprofs():
    def replace(proto):
        return _stand_in.get("proto") if module_name(proto) == "jit_stub" else None

    register_hlo_module_transformation(replace, name="stub", stage=PipelineStage.POST_SCHEDULER)


@pytest.fixture
def compile_stub_as():
    """Makes a function named `stub` compile to the given HLO, which JAX might never produce."""
    yield lambda text: _stand_in.update(proto=text_to_proto(text))
    _stand_in.clear()


@pytest.fixture
def cli(tmp_path):
    """Runs the command in a scratch folder, after writing `script` to job.py there."""

    def run(*arguments, script=None, env=None, stdin=None):
        if script is not None:
            (tmp_path / "job.py").write_text(textwrap.dedent(script))
        return subprocess.run(
            [sys.executable, "-m", "hloprof", *map(str, arguments)],
            cwd=tmp_path,
            env=os.environ | {"XLA_PYTHON_CLIENT_PREALLOCATE": "false"} | (env or {}),
            input=stdin,
            capture_output=True,
            text=True,
            timeout=300,
        )

    return run

import collections
import os
import subprocess
import sys
import textwrap
from functools import partial

import jax
import pytest

from awkward import CASES
from common import HAS_HOOK
from pages import browser, opened  # noqa: F401

if HAS_HOOK:
    from jax.extend.xla import PipelineStage, register_hlo_module_transformation

    from hloprof._jax_private import module_name, text_to_proto

_stand_in = {}


def pytest_collection_modifyitems(config, items):
    seen, left_out = collections.Counter(), set()
    for item in items:
        if (mark := item.get_closest_marker("sampled")) and not os.environ.get("HLOPROF_ALL"):
            left_out |= {item} if seen[item.function] % mark.args[0] else set()
            seen[item.function] += 1
    config.hook.pytest_deselected(items=list(left_out))
    kept = (item for item in items if item not in left_out)
    items[:] = sorted(kept, key=lambda item: not item.get_closest_marker("long"))


@pytest.fixture(scope="session", autouse=True)
def _hook_ahead_of_hloprofs():
    def replace(proto):
        return _stand_in.get("proto") if module_name(proto) == "jit_stub" else None

    if HAS_HOOK:
        register_hlo_module_transformation(replace, name="stub", stage=PipelineStage.POST_SCHEDULER)


@pytest.fixture
def stub_of_text():
    """Gives a jitted function that compiles to a given module, which JAX might never produce."""

    def make(text, expected, **options):
        _stand_in["proto"] = text_to_proto(text)

        def stub(*arguments):
            return jax.tree.map(lambda _: sum(arguments) + 1, expected)

        return jax.jit(stub, **options)

    yield make
    _stand_in.clear()


@pytest.fixture
def stub_of_case(stub_of_text):
    def make(case, expected):
        donates = case.startswith("donated")
        if donates and jax.__version_info__ < (0, 11):
            pytest.skip("JAX 0.10 loses donation in a rewrite")
        text = (CASES / f"{case}.hlo").read_text()
        return stub_of_text(text, expected, donate_argnums=0 if donates else ())

    return make


@pytest.fixture
def environment():
    """For a process beside this one, which may hold the GPU."""
    ours = {key: value for key, value in os.environ.items() if key != "HLOPROF"}
    return ours | {"XLA_PYTHON_CLIENT_PREALLOCATE": "false"}


@pytest.fixture
def interpreter(tmp_path, environment):
    """Runs Python in a scratch folder, after writing `script` to job.py there."""

    def run(*arguments, script=None, env=None, stdin=None):
        if script is not None:
            (tmp_path / "job.py").write_text(textwrap.dedent(script))
        return subprocess.run(
            [sys.executable, *map(str, arguments)],
            cwd=tmp_path,
            env=environment | (env or {}),
            input=stdin,
            capture_output=True,
            text=True,
            timeout=300,
        )

    return run


@pytest.fixture
def cli(interpreter):
    return partial(interpreter, "-m", "hloprof")


@pytest.fixture
def python(interpreter):
    return lambda script, env=None: interpreter("job.py", script=script, env=env)

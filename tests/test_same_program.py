"""The builds that hloprof makes for H100s are the plain build, with only its own ops added.

Each small program gets one set-up. With HLOPROF_ALL set, those and the Flax steps get four and
eight devices in every mode.
"""

import functools
import itertools
import os
import re
import types

import numpy as np
import pytest
from jax.sharding import Mesh

from absent_gpus import CompilingHost, h100s
from gpu_programs import AXIS, PROGRAMS, SIGNS
from hloprof import HloprofError
from hloprof._jax_private.sources import FinalModule, Source
from hloprof._jax_private.text import final_text
from hloprof._native import Options, Program, Session
from schedules import schedule

pytest.importorskip("jax_cuda13_plugin", reason="see scripts/test_newer_jax.sh")

MODES = ["stamp", "probe", "split"]
CASES = list(itertools.product(PROGRAMS, [4, 8], MODES))
if not os.environ.get("HLOPROF_ALL"):
    QUICK = [name for name in PROGRAMS if "flax" not in name]
    CASES = list(zip(QUICK, itertools.cycle([4, 8]), itertools.cycle(MODES)))


def without_ours(text, names=None):
    def is_kept(op):
        return not op[0].startswith("hloprof.") and (names is None or op[0] in names)

    return {name: list(filter(is_kept, ops)) for name, ops in schedule(text).items()}


def untimed(text):
    """The ops that do not stand alone between two stamps."""
    for ops in schedule(text).values():
        names = ["", *(name for name, _ in ops), ""]
        for before, name, after in zip(names, names[1:], names[2:], strict=False):
            is_timed = all(it.startswith("hloprof.stamp") for it in (before, after))
            if not (is_timed or name.startswith("hloprof.")):
                yield name


@functools.lru_cache(1)
def plain_build(name, devices):
    lowered = PROGRAMS[name](Mesh(np.array(h100s(devices)), AXIS))
    return Source(lowered._lowering), lowered.compile().runtime_executable()


def builds(source, plain, mode, ops=None, **facts):
    """The final text of each build that `measure` makes."""
    described = {
        **dict(name="step", platform="cuda", devices=source.device_count, has_source=True),
        **dict.fromkeys(["spans_processes", "is_library_function", "has_effects"], False),
        **dict(donates=source.donates, can_wait_on_fast_path=True, **facts),
    }
    executable = types.SimpleNamespace(
        describe=lambda: described, final_module=lambda: FinalModule(source, plain)
    )
    host, program = CompilingHost(), Program()
    session = Session(host, Options.for_measure((mode, ops, 12, False), 1, 1))
    with pytest.raises(HloprofError, match="no sample was collected"):
        session.benchmark(lambda _: session.call(program, executable, ()))
    session.close()
    return host.texts


@pytest.mark.parametrize(("name", "devices", "mode"), CASES)
def test_a_build_has_the_plain_ops_in_their_order_and_times_each(
    name, devices, mode, capfd, monkeypatch
):
    source, plain = plain_build(name, devices)
    text = final_text(plain)
    assert [sign for sign in SIGNS[name] if not re.search(sign, text)] == []
    if source.donates and not CompilingHost().keeps_donation():
        # JAX 0.10 loses it, so no code may count on it.
        built = builds(source, plain, mode)[0]
        assert ("input_output_alias=" in built, list(untimed(built))) == (False, [])
        return
    if "__cudnn$" not in text:
        monkeypatch.delattr(Source, "request")  # XLA must not optimize the program again.
    capfd.readouterr()
    expected, (built, *probed) = without_ours(text), builds(source, plain, mode)
    if mode == "split":
        whole = {op for ops in expected.values() for op, opcode in ops if opcode != "fusion"}
        assert without_ours(built, whole) == without_ours(text, whole)
    else:
        assert without_ours(built) == expected
    assert list(untimed(built)) == []
    assert list(map(without_ours, probed)) == [expected] * (mode == "probe")
    if mode == "probe":
        _, apart = builds(source, plain, mode, spans_processes=True)
        assert " fusion(" in apart and "replica_groups" not in apart
    assert re.findall(r"hloprof: warning.*|^[WE]\d+ .*", capfd.readouterr().err, re.M) == []


def test_the_op_in_an_async_start_selects_its_start_and_its_done():
    source, plain = plain_build("collectives_beside_work", 4)
    ops = (op for it in plain.hlo_modules()[0].computations() for op in it.instructions())
    wrapped = next(op for op in ops if op.name == "all-to-all-start").async_wrapped_root()
    (built,) = builds(source, plain, "stamp", wrapped.name)
    timed = {op for ops in without_ours(built).values() for op, _ in ops} - set(untimed(built))
    assert {op for op in timed if "fusion" not in op} == {"all-to-all-start", "all-to-all-done"}

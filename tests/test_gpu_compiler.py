"""The real XLA:GPU compiler, with no GPU, compiles each rewrite of the sample dumps."""

import os
import random
import re
from pathlib import Path

import jax
import pytest

from absent_gpus import DUMPS, CompilingHost, h100s
from awkward import CASES
from hloprof import _native
from random_fusions import random_fusion
from recorded import path_of
from schedules import schedule

pytest.importorskip("jax_cuda13_plugin", reason="see scripts/test_newer_jax.sh")

NOT_CURRENT = ("jax-0.6.2", "before_optimizations")
CURRENT = [p for p in sorted(DUMPS.glob("*.hlo*")) if not any(w in p.name for w in NOT_CURRENT)]
# XLA asks a device for this call's scratch size as it compiles it, so a stamp's handler stands in.
NEEDS_A_DEVICE = "xla.gpu.ext.cub_sort_pairs"


@pytest.fixture
def compile_for_h100(monkeypatch):
    devices = h100s(4)
    monkeypatch.setattr(jax, "local_devices", lambda: devices)

    def compile_text(text):
        host = CompilingHost()
        _native.perform(host, {"Try": text.replace(NEEDS_A_DEVICE, _native.STAMP_TARGET)})
        return host.texts[0]

    return compile_text


@pytest.mark.parametrize("mode", ["stamp", "probe", "split"])
@pytest.mark.parametrize("dump", CURRENT, ids=lambda path: path.name)
@pytest.mark.sampled(5)
def test_each_rewrite_compiles(cli, compile_for_h100, dump, mode):
    budget = [] if os.environ.get("HLOPROF_ALL") else ["--budget=100"]
    rewritten = cli("instrument", dump, f"--mode={mode}", *budget).stdout
    compiled = compile_for_h100(rewritten)
    code = "\n".join(line for line in rewritten.split("\n") if not line.strip().startswith("//"))
    for kept in ("%hloprof.stamp.", " fusion("):
        assert compiled.count(kept) >= code.count(kept) > 0


@pytest.mark.parametrize("seed", range(60))
@pytest.mark.sampled(7)
def test_the_probes_of_a_random_fusion_compile_and_all_stay(cli, compile_for_h100, tmp_path, seed):
    _, text = random_fusion(random.Random(seed), is_for_probes=True, is_for_gpu=True)
    (tmp_path / "random.hlo").write_text(text)
    chosen = ["--op=*", "--op=v9"] * (seed % 4 == 0 and "v9 =" in text)
    rewritten = cli("instrument", "random.hlo", "--mode=probe", *chosen).stdout
    runs = set(re.findall(r"%(hloprof\.\w+\.copy\d+(?:run\d)?) = ", rewritten))
    assert runs and runs <= set(re.findall(r"%(\S+) = ", compile_for_h100(rewritten)))


def test_an_ill_formed_module_is_rejected(compile_for_h100):
    text = (DUMPS / "planted.hlo").read_text()
    with pytest.raises(Exception, match=r"f32\[4096,7\]"):
        compile_for_h100(text.replace("%abs.1.1 = f32[4096,4096]", "%abs.1.1 = f32[4096,7]"))


@pytest.mark.parametrize("mode", ["stamp", "probe", "split"])
def test_a_module_from_the_hook_compiles_to_the_plain_program(cli, compile_for_h100, mode):
    rewritten = cli("instrument", CASES / "all_reduce.at_the_hook.hlo", f"--mode={mode}").stdout
    (found,) = schedule(compile_for_h100(rewritten)).values()
    (plain,) = schedule((Path(__file__).parent / "all_reduce.final.hlo").read_text()).values()
    opcodes = [opcode for name, opcode in found if not name.startswith("hloprof.")]
    assert opcodes[-2:] == [opcode for _, opcode in plain] == ["fusion", "all-reduce"]
    assert len(opcodes) == 2 or mode == "split"


def test_xla_schedules_by_our_pgle_costs(cli, python, tmp_path):
    script = f"""
        import sys, jax
        from jax.experimental import topologies
        sys.path.append({str(DUMPS.parent)!r})
        function, arguments = __import__("workloads").scan_rnn()
        config = open({str(DUMPS / "h100.target_config.txtpb")!r}).read()
        h100 = topologies.get_topology_desc(platform="cuda", target_config=config, topology="1x1x1")
        place = jax.sharding.SingleDeviceSharding(h100.devices[0])
        shapes = [jax.ShapeDtypeStruct(x.shape, x.dtype, sharding=place) for x in arguments]
        options = dict(xla_gpu_pgle_profile_file_or_directory_path="costs.pbtxt")
        jax.jit(function).lower(*shapes).compile(options)
    """
    assert cli("report", path_of("scan_rnn"), "-o", "costs.pbtxt").returncode == 0
    verbose = {"TF_CPP_MIN_LOG_LEVEL": "0", "TF_CPP_VMODULE": "profile_guided_latency_estimator=10"}
    ran = python(script, verbose)
    assert ran.returncode == 0, ran.stderr[-2000:]
    log = ran.stderr.split("Found profile for module jit_rnn")[1]
    assert "PGLE found cost for: while.6" in log
    ours = set(re.findall(r'name: "(.*)"', (tmp_path / "costs.pbtxt").read_text()))
    used = set(re.findall(r"PGLE found cost for: (\S+)", ran.stderr))
    # With no GPU to tune on, the compiler numbers one copy differently.
    assert len(used) > 10 and all(name.startswith("copy.") for name in ours - used)
    assert "PGLE found latency for async op fusion-start and" in ran.stderr


def test_the_shim_records_graph_nodes_only_for_the_jaxlib_that_it_knows():
    h100s(4)
    assert not _native.registers_itself(_native.STAMP_TARGET, "cuda", "0.11.3")
    registered = _native.registers_itself(_native.STAMP_TARGET, "cuda", jax.lib.__version__)
    assert registered == (jax.lib.__version__ == "0.11.2")

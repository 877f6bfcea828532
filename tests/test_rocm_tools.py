"""The AMD kernels against LLVM and AMD's comgr, and the shim against the real HIP with no GPU.

HLOPROF_ROCM names a folder from scripts/install_rocm_tools.sh. With it set, a missing tool fails.
"""

import os
import re
import subprocess
from pathlib import Path

import pytest

from hip_substitutes import KERNELS, ROOT, SOURCES

ROCM = Path(os.environ.get("HLOPROF_ROCM", "")).absolute()
BUNDLE, TRIPLE = KERNELS / "kernels.hipfb", "amdgcn-amd-amdhsa--"
MESSAGE = r"s_sendmsg_rtn_b64 \S+ sendmsg\(MSG_RTN_GET_REALTIME\)"
CYCLES_20_BITS = r"s_getreg_b32 \S+ hwreg\(HW_REG_SHADER_CYCLES, 0, 20\)"
CYCLES_IN_HALVES = r"HW_REG_SHADER_CYCLES_HI.*\n.*HW_REG_SHADER_CYCLES_LO"
# The constant-rate clock, and the cycle counter.
INSTRUCTIONS = {
    target: instructions
    for targets, instructions in {
        "gfx900 gfx906 gfx908 gfx90a gfx942 gfx950 gfx1030": ("s_memrealtime", "s_memtime"),
        "gfx1100 gfx1101 gfx1102 gfx1103 gfx1150 gfx1151": (MESSAGE, CYCLES_20_BITS),
        "gfx1200 gfx1201": (MESSAGE, CYCLES_IN_HALVES),
        "gfx1250": (MESSAGE, "s_get_shader_cycles_u64"),
    }.items()
    for target in targets.split()
}
OPEN = """
import ctypes, sys
from hloprof import _native
for path in sys.argv[1:]: ctypes.CDLL(path)
try: _native.open_device("rocm", 0, 0, "", None)
except _native.HloprofError as error: print(error)
"""

pytestmark = pytest.mark.skipif(not os.environ.get("HLOPROF_ROCM"), reason="needs HLOPROF_ROCM")


def output(*command):
    return subprocess.check_output(command, text=True)


def bundler(*arguments):
    return output("clang-offload-bundler-22", "--type=o", f"--input={BUNDLE}", *arguments)


def test_the_kernels_rebuild_to_the_committed_bytes(tmp_path):
    output(ROOT / "scripts" / "build_rocm_kernels.sh", tmp_path / "rebuilt")
    is_same = (tmp_path / "rebuilt").read_bytes() == BUNDLE.read_bytes()
    assert is_same, "run scripts/build_rocm_kernels.sh, and commit what it writes"
    assert set(re.findall(f"{TRIPLE}(.+)", bundler("--list"))) == set(INSTRUCTIONS)


@pytest.mark.parametrize("target", INSTRUCTIONS)
def test_each_target_reads_its_clocks_around_its_atomic(target, tmp_path):
    bundler("--unbundle", f"--targets=hipv4-{TRIPLE}{target}", f"--output={tmp_path / target}")
    stamp, step = (
        output("llvm-objdump-22", f"--disassemble-symbols={kernel}", tmp_path / target)
        for kernel in ("hloprof_stamp", "hloprof_timer_step")
    )
    clock, cycles = INSTRUCTIONS[target]
    before, after = stamp.split("global_atomic_add")
    assert re.search(clock, before) and re.search(cycles, before) and re.search(clock, step)
    assert re.search(rf"(vmcnt\(0\)|s_wait_loadcnt 0x0)(?s:.*){clock}(?s:.*)global_store", after)
    assert ("HW_REG_XCC_ID" in stamp) == (target in ("gfx942", "gfx950"))
    assert ("MSG_RTN_GET_SE_AID_ID" in stamp) == (target == "gfx1250")


@pytest.mark.parametrize("kernel", ["hloprof_stamp", "hloprof_swap", "hloprof_timer_step"])
def test_gfx1250_starts_with_a_v_nop_and_a_memory_access_outside_a_clause(kernel, tmp_path):
    bundler("--unbundle", f"--targets=hipv4-{TRIPLE}gfx1250", f"--output={tmp_path / 'code'}")
    code = output("llvm-objdump-22", f"--disassemble-symbols={kernel}", tmp_path / "code")
    assert re.search(r"\t(v_|global_|s_cbranch)\w*", code)[0] == "\tv_nop"
    assert not re.search(r"s_clause.*\n\tglobal_", code)


def test_comgr_selects_and_parses_each_entry_that_it_knows(tmp_path):
    reader = tmp_path / "reader"
    links = [f"-L{ROCM}/lib", f"-Wl,-rpath,{ROCM}/lib,--allow-shlib-undefined", "-lamd_comgr"]
    output("cc", SOURCES / "read_bundle.c", f"-I{ROCM}/include", *links, "-o", reader)

    def read(gpu):
        return output(reader, BUNDLE, TRIPLE + gpu).splitlines()

    kernels = ["8 8 4 4 4 4 hloprof_stamp", "8 8 hloprof_swap", "8 hloprof_timer_step"]
    with_features = ["gfx90a:sramecc+:xnack-", "gfx90a:sramecc-:xnack+", "gfx942:sramecc+:xnack-"]
    found = {gpu: read(gpu) for gpu in [*INSTRUCTIONS, *with_features]}
    unknown = {gpu for gpu, lines in found.items() if lines == ["unknown"]}
    assert unknown <= {"gfx950", "gfx1250"}, "they are newer than ROCm 6.3"
    for gpu in found.keys() - unknown:
        assert found[gpu] == [TRIPLE + gpu.split(":")[0], *kernels]
    assert read("gfx803") == ["none"]


@pytest.mark.parametrize("is_named", [False, True])
def test_the_real_hip_has_every_function_and_says_that_there_is_no_gpu(interpreter, is_named):
    """Every function is looked up before the first is called."""
    library, hidden = ROCM / "lib" / "libamdhip64.so", {"ROCR_VISIBLE_DEVICES": "-1"}
    if is_named:
        ran = interpreter("-c", OPEN, env=hidden | {"HLOPROF_HIP_LIBRARY": str(library)})
    else:
        ran = interpreter("-c", OPEN, library, env=hidden)
    assert ran.returncode == 0, ran.stderr
    assert re.search(r"could not (start HIP|count the GPUs): HIP error 10[01] \(.+\)", ran.stdout)
    assert "`rocminfo`" in ran.stdout and "HIP_VISIBLE_DEVICES" in ran.stdout

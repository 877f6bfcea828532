import json
import shutil
import subprocess
from pathlib import Path

import jax
import pytest

ROOT = Path(__file__).parent.parent
MODULE = """HloModule m, is_scheduled=true
ENTRY main {
  x = f32[4] parameter(0)
  tan.1 = f32[4] tan(x)
  own = f32[4] custom-call(tan.1), custom_call_target="mine"
  ROOT add.3.3 = f32[4] add(own, x)
}"""


@pytest.mark.skipif(not shutil.which("cargo"), reason="it builds the shim")
def test_a_c_program_registers_the_handler_and_reads_named_samples(cli, tmp_path):
    # The shim alone would get other features than in the Rust tests, and so be built again.
    build = ["cargo", "test", "--no-run", "--locked", "--workspace", "--message-format=json"]
    built = map(json.loads, subprocess.check_output(build, cwd=ROOT).splitlines())
    files = [name for message in built for name in message.get("filenames", ())]
    (library,) = [name for name in files if name.endswith("libhloprof_runtime_shim.so")]
    folders = [f"-I{ROOT}/runtime-shim/include", "-isystem", jax.ffi.include_dir()]
    source, host = ROOT / "tests" / "c_host.c", tmp_path / "host"
    subprocess.run(["cc", "-Wall", "-Werror", *folders, source, library, "-o", host], check=True)

    rewritten = cli("instrument", "-", "--mode=stamp", "--module-id=41", "--map=map", stdin=MODULE)
    sites = rewritten.stdout.count("module = 41 : i64")
    command = [host, "41", str(sites), (tmp_path / "map").read_text()]
    assert subprocess.check_output(command, text=True).splitlines() == [
        "begin - -",
        "baseline - tan.1",
        "between tan.1 own",
        "between own -",
        "baseline - add.3.3",
        "between add.3.3 -",
        "baseline - -",
        "end - -",
    ]

"""Protos, and HLO that was pasted or comes from another front end."""

import json
import lzma
import mmap
import os
import subprocess
import sys
import zipfile
from pathlib import Path

import jax.numpy as jnp
import jaxlib
import numpy as np
import pytest

import hloprof
from common import ROOT, SAMPLES

CASES = ROOT / "cli" / "tests" / "cases"
MIXED = ROOT / "profile" / "tests" / "fixtures" / "traces" / "mixed"
X = np.random.default_rng(0).standard_normal((256, 768), np.float32)
JOB = """
import jax, jax.numpy as jnp, numpy as np
def f(x, rows, half, wanted):
    return jnp.where(wanted, jnp.sin(x[rows]) * half, 0)
x, rows = np.arange(12, dtype="f4").reshape(4, 3), np.array([-1, 2], "i4")
np.save("y", jax.jit(f)(x, rows, np.array(0.5, jnp.bfloat16), np.array([True, False, True])))
"""


def ran(cli, *arguments):
    done = cli(*arguments)
    assert done.returncode == 0, done.stderr
    return done


def replayed(cli, folder, *arguments):
    done = ran(cli, "replay", *arguments, "--iterations=2", "-o", "p", "--results=out.npz")
    return hloprof.load(folder / "p"), np.load(folder / "out.npz")["arr_0"], done.stderr


@pytest.fixture(scope="module")
def dump(tmp_path_factory):
    """What XLA itself dumps of a job."""
    folder = tmp_path_factory.mktemp("job")
    # The last flag turns the others off.
    for kinds in (["as_text", "as_proto", "snapshots"], ["as_text", "unoptimized_snapshots"]):
        flags = [f"--xla_dump_to={kinds[-1]}", *(f"--xla_dump_hlo_{kind}" for kind in kinds)]
        env = os.environ | {"XLA_FLAGS": " ".join(flags), "JAX_PLATFORMS": "cpu"}
        subprocess.run([sys.executable, "-c", JOB], cwd=folder, env=env, check=True)
    return lambda pattern: min(folder.rglob(f"*{pattern}"))


@pytest.fixture(scope="module")
def decode():
    """By Google's protobuf, which xprof brings. `str` gives a message's text form."""
    pytest.importorskip("google.protobuf")
    from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

    with open(Path(jaxlib.__path__[0], "libjax_common.so"), "rb") as file:
        library = mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ)
    pool = descriptor_pool.DescriptorPool()

    def define(name):
        start = library.find(bytes([10, len(name)]) + name.encode() + b"\x12")
        file = descriptor_pb2.FileDescriptorProto.FromString(
            library[start : library.find(b"b\x06proto3", start) + 8]
        )
        for other in file.dependency:
            define(other)
        pool.Add(file)

    define("xla/service/hlo.proto")
    return lambda kind, path: message_factory.GetMessageClass(
        pool.FindMessageTypeByName(f"xla.{kind}")
    ).FromString(path.read_bytes())


def test_each_kind_of_proto_lists_the_ops_of_the_text(cli, tmp_path, dump, decode):
    def listed(path):
        return json.loads(ran(cli, "ops", path, "--format=json").stdout)

    whole = decode("HloProto", dump("after_optimizations.hlo.pb"))
    (tmp_path / "folder").mkdir()
    files = {
        "folder/module_1.jit_f.cpu_after_optimizations.hlo.pb.xz": lzma.compress(
            whole.SerializeToString()
        ),
        "module.pb": whole.hlo_module.SerializeToString(),
        "whole.pbtxt": b"# proto-message: xla.HloProto\n" + str(whole).encode(),
        "module.pbtxt": str(whole.hlo_module).encode().replace(b"\n", b"\r\n"),
    }
    expected = listed(dump("after_optimizations.txt"))
    for name, content in files.items():
        (tmp_path / name).write_bytes(content)
        assert listed(name.split("/")[0]) == expected, name

    (tmp_path / "newer.pbtxt").write_bytes(files["module.pbtxt"] + b"from_the_future: 1")
    assert "from_the_future" in cli("ops", "newer.pbtxt").stderr
    whole.hlo_module.computations[0].instructions[0].opcode = "no-such-op"
    (tmp_path / "bad.pb").write_bytes(whole.SerializeToString())
    assert "jaxlib does not take its module" in cli("ops", "bad.pb").stderr


@pytest.mark.parametrize("form", ["column-major text", "binary", "unoptimized"])
@pytest.mark.sampled(2)
def test_a_snapshots_arguments_are_the_inputs(cli, tmp_path, dump, decode, form):
    path = dump("unoptimized_snapshot.txt" if form == "unoptimized" else ".snapshot.*pb")
    if form == "column-major text":
        snapshot = decode("HloSnapshot", path)
        x = snapshot.arguments[0]
        x.shape.layout.minor_to_major[:] = [0, 1]
        x.f32s[:] = np.reshape(x.f32s, (4, 3)).T.ravel()
        (path := tmp_path / "s.pbtxt").write_bytes(str(snapshot).encode())
    profile, result, _ = replayed(cli, tmp_path, path, "--mode=stamp")
    np.testing.assert_array_equal(result, np.load(dump("y.npy")))
    assert not any("generated" in warning for warning in profile.warnings)


def test_a_trace_is_imported_with_the_modules_in_it(cli, tmp_path):
    def rows(*arguments):
        assert ran(cli, "import", *arguments, "-o", "p").stderr == ""
        fields = ["module", "name", "shape", "scope", "count", "time_us"]
        return [[row[it] for it in fields] for row in hloprof.load(tmp_path / "p").rows()]

    trace = SAMPLES / "traces" / "gpt2_forward.graphs.xplane.pb"
    assert rows(trace) == rows(trace, "--hlo", SAMPLES / "traces" / "gpt2_forward.hlo")
    archive = f"{MIXED}.nsys-jax.zip"
    expected = rows(archive, "--hlo", f"{MIXED}.hlo.gz")
    zipfile.ZipFile(archive).extractall(tmp_path / "unpacked")
    assert rows(archive) == expected == rows("unpacked")


def test_another_front_ends_module_runs(cli, tmp_path):
    np.savez(tmp_path / "in.npz", X[:64, :64])
    _, result, _ = replayed(
        cli, tmp_path, CASES / "unspecified_api_version.hlo", "--inputs=in.npz", "--mode=stamp"
    )
    np.testing.assert_allclose(result, np.exp(X[:64, :64]), rtol=1e-5)


def test_a_lone_computation_runs_as_a_fusion(cli, tmp_path):
    np.savez(tmp_path / "in.npz", p0=X, p1=2 * X)
    profile, result, _ = replayed(
        cli, tmp_path, CASES / "lone_computation.hlo", "--op=add.3.3", "--inputs=in.npz"
    )
    np.testing.assert_allclose(result, np.tanh(3 * X), atol=1e-5)
    assert profile["add.3.3"]["fusion"] and profile["add.3.3"]["self_us"] is not None


def test_a_pasted_module_of_a_tpu_runs_without_its_tiles(cli, tmp_path):
    (tmp_path / "m.hlo").write_text("""HloModule m, is_scheduled=true, ...
        f {
        \xa0 p = bf16[/*rows*/256,768]{0,1:T(8,128)(2,1)S(1)} parameter(0), metadata={...}
          c = bf16[]{:T(256)} constant(2), metadata={op_name="two" stack_frame_id=3}
          b = bf16[256,768]{0,1:T(8,128)(2,1)} broadcast(c), dimensions={}
          ROOT m = bf16[256,768]{0,1:T(8,128)(2,1)} multiply(p, b), metadata={stack_frame_id=4}
        }
        ENTRY e {
          x = bf16[256,768]{0,1:T(8,128)(2,1)S(1)} parameter(0)
          ROOT y = bf16[256,768]{0,1:T(8,128)(2,1)} fusion(x), kind=kOutput, calls=f,
            backend_config={"window_config":{}}
        }""")
    np.savez(tmp_path / "in.npz", X)
    profile, result, said = replayed(cli, tmp_path, "m.hlo", "--inputs=in.npz", "--mode=stamp")
    np.testing.assert_array_equal(result.view(jnp.bfloat16), 2 * X.astype(jnp.bfloat16))
    assert any("TPU" in warning for warning in profile.warnings)
    assert all(line.startswith("hloprof: ") for line in said.splitlines()), said

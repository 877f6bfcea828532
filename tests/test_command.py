import json
import re
import subprocess
import sys
import textwrap
from functools import partial
from pathlib import Path

import pytest

from common import SAMPLES

JOB = """
    import sys, jax, jax.numpy as jnp
    step = jax.jit(lambda x: jnp.sin(x) * 2)
    for _ in range(4):
        y = step(jnp.ones(4096))
"""


def rows_of(cli, path="p"):
    rows = json.loads(cli("report", path, "--format", "json").stdout)
    return [row for row in rows if "lambda" in row["module"]]


def test_the_gpt2_sample_prints_every_kernel_with_its_fused_ops_under_it(cli):
    ran = cli("run", "--mode", "split", "-o", "p", SAMPLES / "gpt2.py", "--steps", "3")
    assert ran.returncode == 0, ran.stderr
    assert cli("report", "p").stdout == ran.stdout
    rows = json.loads(cli("report", "p", "--format", "json").stdout)
    rows = [row for row in rows if row["module"] == "jit__gpt2"]
    times = [row["time_us"] for row in rows if not row["fusion"]]
    assert len(times) > 10
    assert times == sorted(times, reverse=True)
    listed = re.findall(r"^( *\S+)  +[a-z-]+  +[\d<]", ran.stdout, re.MULTILINE)
    measured = [row for row in rows if row["time_us"] or row["alone_us"]]
    assert listed == [("  " if row["fusion"] else "") + row["name"] for row in measured]
    assert re.search(r"tanh .* f32\[2,128,3072\] +workloads\.py:\d+", ran.stdout)


def test_the_script_runs_as_it_would_under_python(cli, tmp_path):
    (tmp_path / "sibling.py").write_text("")
    script = """
        import os, sys, sibling
        os.environ["JAX_ENABLE_X64"] = "1"
        import jax.numpy as jnp
        print(__name__, sys.argv[1:], jnp.sin(jnp.ones(9)).dtype)
        os.chdir("/")
        sys.exit(3)
    """
    for target in (["job.py"], ["-m", "job"]):
        theirs = ["--mode", "-o", "x", "--help"]
        ran = cli("run", "--mode=stamp", "-o", "p", *target, *theirs, script=script)
        assert ran.stdout.startswith("__main__ ['--mode', '-o', 'x', '--help'] float64\n"), ran
        assert ran.returncode == 3
        assert "sin" in cli("report", "p", "--all").stdout
        (tmp_path / "p").unlink()


def test_a_script_that_raises_keeps_its_traceback_and_its_profile(cli):
    ran = cli("run", "-o", "p", "job.py", script=JOB + "    raise KeyError('mine')")
    assert ran.returncode == 1
    assert [Path(name).name for name in re.findall(r'File "(.*?)"', ran.stderr)] == ["job.py"]
    assert "KeyError: 'mine'" in ran.stderr
    assert {row["count"] for row in rows_of(cli)} == {4}


def test_the_script_ends_as_it_would_under_python(cli, tmp_path):
    script = """
        import atexit, concurrent.futures, os, pickle, sys, threading, time, jax
        class Mine: pass
        atexit.register(lambda: print("pickled", bool(pickle.dumps(Mine()))))
        sys.excepthook = lambda *_: print("hooked", os.path.isabs(__file__))
        never_closed = open("log", "w")
        never_closed.write("kept")
        pool = concurrent.futures.ThreadPoolExecutor()
        pool.submit(int)
        threading.Thread(target=lambda: (time.sleep(1), jax.jit(lambda x: -x)(1.0))).start()
        raise KeyError
    """
    ran = cli("run", "job.py", script=script)
    table = "No program ran in a loop.*\njit__lambda on .*"
    assert re.fullmatch(f"hooked True\n{table}pickled True\n", ran.stdout, re.DOTALL), ran
    assert (ran.returncode, (tmp_path / "log").read_text()) == (1, "kept")


def test_a_full_disk_under_either_stream_loses_no_profile(cli, tmp_path):
    warning = (
        "    import hloprof._hook as hook; hook.text_to_proto = None; jax.jit(lambda x: -x)(y)"
    )
    (tmp_path / "job.py").write_text(textwrap.dedent(JOB + warning))
    command = [sys.executable, "-m", "hloprof", "run", "--mode=stamp", "-o", "p", "job.py"]
    run = partial(subprocess.run, command, cwd=tmp_path, text=True)
    with open("/dev/full", "w") as full:
        no_errors = run(stdout=subprocess.PIPE, stderr=full)
        (tmp_path / "p").unlink()
        no_output = run(stdout=full, stderr=subprocess.PIPE)
    assert no_errors.returncode == 0
    assert "Warning: jit__lambda was left alone" in no_errors.stdout
    assert "cannot write to standard output: No space left on device" in no_output.stderr
    assert rows_of(cli)


def test_steps_that_nothing_waits_for_are_recorded(cli):
    script = """
        import jax, jax.numpy as jnp
        step, x = jax.jit(lambda x: jnp.tan(x @ x)), jnp.ones((1024, 1024))
        for _ in range(4):
            step(x)
    """
    ran = cli("run", "-o", "p", "job.py", script=script)
    assert ran.returncode == 0, ran.stderr
    assert {row["count"] for row in rows_of(cli)} == {4}


def test_a_profile_goes_through_a_pipe_whatever_the_script_prints(cli):
    ran = cli("run", "-o", "-", "--op", "sin*", "job.py", script=JOB + "    print('chatter')")
    assert "chatter" in ran.stderr
    assert "jit__lambda" in cli("report", "-", stdin=ran.stdout).stdout


def test_each_device_has_its_own_rows(cli):
    script = """
        import jax, jax.numpy as jnp
        jax.config.update("jax_num_cpu_devices", 2)
        total = jax.pmap(lambda x: jax.lax.psum(jnp.sin(x), "i"), "i")
        for _ in range(3):
            assert total(jnp.ones((2, 4096)))[1, 0] == 2 * jnp.sin(1.0)
    """
    ran = cli("run", "-o", "p", "job.py", script=script, env={"JAX_PLATFORMS": "cpu"})
    assert ran.returncode == 0, ran.stderr
    rows = json.loads(cli("report", "p", "--format", "json").stdout)
    sums = [(row["device"], row["count"]) for row in rows if row["name"].startswith("psum")]
    assert sums == [("cpu:0", 3), ("cpu:1", 3)]


def test_a_long_compile_shows_progress(cli):
    slow = """
        import time, jax
        from jax.extend import xla
        stage = xla.PipelineStage.POST_SCHEDULER
        xla.register_hlo_module_transformation(lambda _: time.sleep(3), name="slow", stage=stage)
        jax.jit(lambda x: x * 2)(1.0)
    """
    ran = cli("run", "--mode=stamp", "job.py", script=slow)
    assert "hloprof: compiling jit__lambda" in ran.stderr


@pytest.mark.parametrize(
    ("options", "script", "cause"),
    [
        ([], "print('no JAX here')", "no JAX program ran"),
        ([], "1 +", "the script failed"),
        (["-m", "absent"], "", "the script failed"),
        (["--op", "nope"], JOB, "no op matches `nope`"),
        ([], "import jax; jax.jit(lambda x: x * 2).lower(1.0).compile()", "no JAX program ran"),
        (
            [],
            "import jax, hloprof._hook as c; c.text_to_proto = int; print(jax.jit(abs)(-7))",
            "left alone",
        ),
    ],
)
@pytest.mark.sampled(2)
def test_a_run_with_no_sample_fails_and_says_why(cli, tmp_path, options, script, cause):
    ran = cli("run", "-o", "p", *options, "job.py", script=script)
    assert ran.returncode == 1
    assert re.search(f"error: no sample was collected: .*{cause}", ran.stderr), ran.stderr
    assert "Traceback" not in ran.stderr
    assert not (tmp_path / "p").exists()


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({"sitecustomize.py": "import sys; sys.modules['jax'] = None"}, "jax is not installed"),
        ({"jax-0.6.1.dist-info/METADATA": "Name: jax\nVersion: 0.6.1"}, "jax 0.6.1 is too old"),
    ],
)
def test_a_missing_or_old_jax_names_its_cure(cli, tmp_path, environment, files, cause):
    for name, text in files.items():
        path = tmp_path / "site" / name
        path.parent.mkdir(parents=True)
        path.write_text(text)
    environment["PYTHONPATH"] = f"{tmp_path}/site:{environment.get('PYTHONPATH', '')}"
    ran = cli("run", "job.py", script="print('started')")
    assert (ran.returncode, ran.stdout) == (1, "")
    assert re.fullmatch(f"hloprof: error: {cause}.*pip install -U 'jax>=0.10.2'.*\n", ran.stderr)

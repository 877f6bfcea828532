"""`hloprof run` and `HLOPROF` on whole jobs."""

import os
import pty
import re
import shutil
import signal
import subprocess
import sys
import textwrap
import time
from pathlib import Path

import pytest

import hloprof
from common import SAMPLES

# It runs no eager op, which has rows or not by how long it happens to take.
JOB = """
    import os, signal, sys, time, jax, jax.numpy as jnp, numpy as np
    @jax.jit
    def step(x): return jnp.sin(x) * 2
    @jax.jit
    def evaluate(x): return jnp.cos(x).sum()
    x = jax.device_put(np.ones(4096, np.float32))
    for call in range(20):
        x = step(x)
        if call % 5 == 0:
            evaluate(x)
    x.block_until_ready()
"""
ALL_CALLS = {"jit_step": 20, "jit_evaluate": 4}


def counts(path):
    return {step["module"]: step["count"] for step in hloprof.load(path).steps()}


@pytest.fixture(params=["run", "variable"])
def start(request, tmp_path, environment):
    """Starts a script under hloprof, in each of the two ways. Its profile is `p`."""
    started = []

    def popen(script, *options):
        (tmp_path / "job.py").write_text(textwrap.dedent(script))
        options, env = ["--mode=stamp", "-o", "p", *options], environment
        if request.param == "run":
            command = [sys.executable, "-m", "hloprof", "run", *options, "job.py"]
        else:
            command = [sys.executable, "job.py"]
            env = env | {"HLOPROF": "stamp", "HLOPROF_OPTIONS": " ".join(options)}
        pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
        # A test runner in the background passes on an ignored SIGINT.
        command = ["env", "--default-signal", *command]
        started.append(subprocess.Popen(command, cwd=tmp_path, env=env, text=True, **pipes))
        return started[-1]

    yield popen
    for process in started:
        process.kill()


def test_with_the_variable_unset_hloprof_is_not_even_imported(python):
    ran = python(JOB + "    print([name for name in sys.modules if name.startswith('hloprof')])")
    assert (ran.stdout, ran.stderr) == ("[]\n", "")


@pytest.mark.sampled(2)
@pytest.mark.parametrize("mode", ["stamp", "probe", "split"])
def test_the_variable_alone_gives_a_file_and_leaves_standard_output_alone(python, tmp_path, mode):
    ran = python(JOB + "    os.chdir('/'); print('mine')", env={"HLOPROF": mode})
    (path,) = tmp_path.glob("*.hloprof")
    assert (ran.returncode, ran.stdout, counts(path)) == (0, "mine\n", ALL_CALLS)
    assert f"{mode} mode" in ran.stderr
    assert ran.stderr.endswith(f"the profile is in {path}\n")


@pytest.mark.parametrize(
    ("mode", "options", "cause"),
    [
        ("fast", "", 'HLOPROF: unknown mode "fast"'),
        ("stamp", "--steps 0", "HLOPROF_OPTIONS: invalid value '0' for '--steps"),
        ("stamp", "--op 'a", "HLOPROF_OPTIONS: No closing quotation"),
        ("stamp", "-o absent/p", "cannot write absent/p"),
        ("stamp", "-o -", "-o takes a file"),
    ],
)
@pytest.mark.sampled(4)
def test_a_wrong_variable_is_named_and_the_job_runs_plain(python, tmp_path, mode, options, cause):
    ran = python(JOB + "    print('mine')", env={"HLOPROF": mode, "HLOPROF_OPTIONS": options})
    assert (ran.returncode, ran.stdout, list(tmp_path.glob("*.hloprof"))) == (0, "mine\n", [])
    assert cause in ran.stderr
    assert ran.stderr.endswith("The job runs without hloprof\n")


def test_a_wrong_kind_of_stamp_is_named_before_the_script_runs(cli, tmp_path):
    (tmp_path / "job.py").write_text("print('mine')")
    ran = cli("run", "job.py", env={"HLOPROF_STAMPS": "inline"})
    assert (ran.returncode, ran.stdout) == (2, "")
    assert 'HLOPROF_STAMPS is "inline", but must be in_line, overlapped or side' in ran.stderr


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        (["--skip=3", "--steps=5"], {"jit_step": 5, "jit_evaluate": 1}),
        (["--every=4", "--module=st*"], {"jit_step": 5}),
        (["--skip=18"], {"jit_step": 2}),
    ],
)
@pytest.mark.sampled(4)
def test_windows_and_filters(start, tmp_path, options, expected):
    job = start(JOB, *options)
    assert job.communicate() and job.returncode == 0
    assert counts(tmp_path / "p") == expected


def test_a_window_that_no_call_reaches_says_so(cli):
    ran = cli("run", "--skip=99", "job.py", script=JOB)
    assert ran.returncode == 1
    assert re.search("no sample.* fell in the window: .*jit_step", ran.stderr), ran.stderr


def test_threads_of_a_job_share_its_window(cli, tmp_path):
    script = """
        import concurrent.futures, jax, numpy as np
        step = jax.jit(lambda x: jax.numpy.sin(x) * 2)
        with concurrent.futures.ThreadPoolExecutor(4) as pool:
            assert len({y.tobytes() for y in pool.map(step, np.ones((400, 99)))}) == 1
    """
    for options, expected in [([], 400), (["--skip=9", "--steps=50"], 50)]:
        assert cli("run", *options, "-o", "p", "job.py", script=script).returncode == 0
        assert counts(tmp_path / "p") == {"jit__lambda": expected}


def test_a_trace_inside_a_job_takes_its_calls_from_the_job(cli, tmp_path):
    tracing = """
    import hloprof
    with hloprof.trace("stamp") as profile:
        step(x), step(x)
    profile.save("inner")
    step(x)
    """
    cli("run", "-o", "p", "job.py", script=JOB + tracing, env={"HLOPROF": "split"})
    assert [counts(tmp_path / name)["jit_step"] for name in ("p", "inner")] == [21, 2]
    assert not list(tmp_path.glob("*.hloprof"))


def test_the_file_is_written_when_the_window_ends_and_not_only_at_exit(start, tmp_path):
    job = start(JOB + "    input()", "--steps=3", "--module=step")
    while not (tmp_path / "p").exists():
        assert job.poll() is None
        time.sleep(0.05)
    job.kill()
    assert counts(tmp_path / "p") == {"jit_step": 3}


@pytest.mark.parametrize(("ending", "status"), [("raise KeyError", 1), ("sys.exit(7)", 7)])
@pytest.mark.sampled(3)
def test_a_failure_keeps_its_status_and_its_profile(start, tmp_path, ending, status):
    job = start(f"{JOB}    {ending}")
    job.communicate()
    assert (job.returncode, counts(tmp_path / "p")) == (status, ALL_CALLS)


def send_when_ready(job, number):
    assert job.stdout.readline() == "ready\n"
    time.sleep(0.5)  # Python itself misses a signal that comes just before a call that blocks.
    job.send_signal(number)


WAITS = "    print('ready', flush=True); time.sleep(200)"
# It keeps the interpreter's lock, and never returns to Python.
HANGS = "    import ctypes; print('ready', flush=True)\n    ctypes.PyDLL(None).system(b'read _')"


@pytest.mark.parametrize(
    ("number", "ending"), [(signal.SIGINT, WAITS), (signal.SIGTERM, HANGS), (signal.SIGHUP, WAITS)]
)
@pytest.mark.sampled(2)
def test_a_signal_ends_the_job_as_it_would_and_the_profile_is_saved(
    start, tmp_path, number, ending
):
    job = start(JOB + ending)
    send_when_ready(job, number)
    assert (job.wait(100), counts(tmp_path / "p")) == (-number, ALL_CALLS)


def test_process_1_of_a_container_outlives_sigterm_as_it_would(tmp_path, environment):
    alone = ["unshare", "--user", "--pid", "--fork"]
    if not shutil.which("unshare") or subprocess.run([*alone, "true"]).returncode:
        pytest.skip("this machine gives no process a namespace of its own")
    script = (
        "import jax, os, time; jax.jit(lambda x: x * x + 1)(2.0).block_until_ready();"
        "os.kill(os.getpid(), 15); time.sleep(1); print('alive')"
    )
    env = environment | {"HLOPROF": "stamp", "HLOPROF_OPTIONS": f"-o {tmp_path / 'p'}"}
    ran = subprocess.run([*alone, sys.executable, "-c", script], env=env, capture_output=True)
    assert (ran.returncode, ran.stdout) == (0, b"alive\n")
    assert hloprof.load(tmp_path / "p").rows()


@pytest.mark.parametrize(
    ("handler", "status"),
    [
        ("lambda *_: sys.exit(9)", 9),
        ("lambda *_: os._exit(9)", 9),
        ("lambda n, _: (signal.signal(n, signal.SIG_DFL), signal.raise_signal(n))", -15),
        ("signal.SIG_DFL", -15),
    ],
)
@pytest.mark.parametrize("is_set_first", [True, False])
@pytest.mark.sampled(10)
def test_a_jobs_own_handler_still_runs(start, tmp_path, handler, status, is_set_first):
    setting = f"    import signal; signal.signal(signal.SIGTERM, {handler})\n"
    script = setting + JOB if is_set_first else JOB + setting
    job = start(script + "    print('ready', flush=True); sys.stdin.read()")
    send_when_ready(job, signal.SIGTERM)
    assert (job.wait(100), counts(tmp_path / "p")) == (status, ALL_CALLS)


def test_workers_that_end_together_each_keep_their_file(python, tmp_path):
    script = """
        import multiprocessing
        def work(together):
            import jax
            jax.jit(lambda x: x * 2)(1.0)
            together.wait()
        context = multiprocessing.get_context("fork")
        together = context.Barrier(3)
        for _ in range(3):
            context.Process(target=work, args=[together]).start()
    """
    python(script, env={"HLOPROF": "stamp", "HLOPROF_OPTIONS": "-o p"})
    assert [counts(path) for path in tmp_path.glob("p*")] == [{"jit__lambda": 1}] * 3


def test_children_in_turn_each_keep_their_profile(python, tmp_path):
    script = Path(__file__).with_name("children_in_turn.py").read_text()
    ran = python(script, env={"HLOPROF": "stamp", "HLOPROF_OPTIONS": "-o j.hloprof"})
    paths = sorted(tmp_path.glob("j*.hloprof"))
    assert [counts(path)["jit__lambda"] for path in paths] == [11, 13, 5]
    assert all(f"in {path}\n" in ran.stderr for path in paths)


def test_a_child_that_is_forked_under_run_has_its_own_profile(cli, tmp_path):
    script = """
        import multiprocessing, jax
        def work(calls):
            step = jax.jit(lambda x: x * 2)
            [step(1.0) for _ in range(calls)]
        child = multiprocessing.get_context("fork").Process(target=work, args=[3])
        child.start(), child.join(), work(2)
    """
    env = {"HLOPROF": "stamp", "HLOPROF_OPTIONS": "-o p"}
    cli("run", "--mode=stamp", "-o", "p", "job.py", script=script, env=env)
    assert [counts(path)["jit__lambda"] for path in sorted(tmp_path.glob("p*"))] == [3, 2]


def test_a_script_is_one_job_and_the_next_typed_command_another(tmp_path, environment):
    (tmp_path / "job.py").write_text("import jax; jax.jit(lambda x: x * 2)(1.0)")
    job = f"HLOPROF=stamp HLOPROF_OPTIONS=-op {sys.executable} job.py"
    (tmp_path / "twice.sh").write_text(f"{job}\n{job}\n")
    keyboard, terminal = pty.openpty()
    os.write(keyboard, f"sh twice.sh\n{job}\nexit\n".encode())
    shell = ["setsid", "--wait", "--ctty", "bash", "--norc", "+o", "history", "-i"]
    subprocess.run(shell, stdin=terminal, cwd=tmp_path, env=environment, timeout=100, check=True)
    os.close(keyboard), os.close(terminal)
    assert sorted(path.name for path in tmp_path.glob("p*")) == ["p", "p-earlier1"]


@pytest.mark.sampled(2)
def test_a_forked_worker_can_be_terminated_without_the_job(start, tmp_path):
    forking = """
    import multiprocessing
    worker = multiprocessing.get_context("fork").Process(target=time.sleep, args=[200])
    worker.start(), worker.terminate(), worker.join()
    time.sleep(0.2)
    sys.exit(-worker.exitcode)
    """
    job = start(JOB + forking)
    job.communicate()
    assert (job.returncode, counts(tmp_path / "p")) == (signal.SIGTERM, ALL_CALLS)


@pytest.mark.sampled(2)
def test_two_jobs_with_one_path_do_not_overwrite_each_other(start, tmp_path):
    jobs = [start(JOB + "    print('ready', flush=True); input()")]
    assert jobs[0].stdout.readline() == "ready\n"
    jobs.append(start(JOB, "--module=step"))
    jobs[1].communicate()
    assert f"is in {tmp_path}/p.pid{jobs[0].pid}" in jobs[0].communicate("\n")[1]
    assert [counts(path) for path in sorted(tmp_path.glob("p*"))] == [{"jit_step": 20}, ALL_CALLS]


@pytest.mark.long
def test_the_persistent_cache_holds_only_plain_programs_and_hides_none(cli, python, tmp_path):
    def cache(name):
        folder = str(tmp_path / name)
        return {
            "JAX_COMPILATION_CACHE_DIR": folder,
            "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0",
        }

    script = JOB + "    print(x[0], 'hloprof_stamp' in step.lower(x).compile().as_text())"
    expected = python(script, env=cache("filled by a plain run")).stdout
    for name in ("filled by a plain run", "filled under hloprof"):
        for options, calls in [([], 20), (["--steps=6"], 6)]:
            ran = cli("run", *options, "-o", "p", "job.py", env=cache(name))
            assert ran.stdout.startswith(expected), ran.stderr
            assert counts(tmp_path / "p")["jit_step"] == calls
        assert list((tmp_path / name).glob("jit_step*"))
        # This process has no handler for a stamp.
        later = python(script, env=cache(name))
        assert (later.stdout, "hloprof" in later.stderr) == (expected, False)


@pytest.mark.long
def test_the_flax_job_has_the_losses_of_a_plain_run(cli, python, tmp_path):
    pytest.importorskip("flax.nnx", exc_type=ImportError)

    def losses(ran):
        assert ran.returncode == 0, ran.stderr
        return list(map(float, re.findall(r"(?m)^(?:step \d+: loss|held out:) (\S+)", ran.stdout)))

    plain = losses(python((SAMPLES / "flax_job.py").read_text()))
    assert len(plain) == 55
    assert losses(cli("run", "--budget=40", "-o", "p", "job.py")) == plain
    found = counts(tmp_path / "p")
    own = {"jit_train_step": 50, "jit_make_batch": 51, "jit_eval_step": 5}
    assert own.items() <= found.items()
    assert len(found) <= len(own) + 3
    assert any(row["self_us"] for row in hloprof.load(tmp_path / "p").rows())

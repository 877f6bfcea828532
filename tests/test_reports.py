"""Other tools read our files, from profiles that were recorded on an H100."""

import collections
import csv
import fcntl
import gzip
import io
import json
import os
import pty
import struct
import subprocess
import sys
import termios

import jax
import jax.numpy as jnp
import pytest

import hloprof
from common import SAMPLES
from recorded import GPT2_TRAIN, HOSTILE, HOSTILE_JOB, path_of


def in_xprof(profile, folder, tool):
    xprof = pytest.importorskip("xprof.convert.raw_to_tool_data")
    profile.export(f"{folder}/", "xplane")
    (path,) = folder.glob("plugins/profile/*/*.xplane.pb")
    table = json.loads(xprof.xspace_to_tool_data([str(path)], tool, {})[0])
    names = [column["id"] for column in table["cols"]]
    return [dict(zip(names, (c and c["v"] for c in r["c"]), strict=True)) for r in table["rows"]]


def test_xprof_lists_the_imported_ops_that_overlap_their_neighbours(cli, tmp_path):
    cli("import", SAMPLES / "traces" / "gpt2_forward.graphs.xplane.pb", "-o", "p")
    profile = hloprof.load(tmp_path / "p")
    ours = {row["name"]: row["time_us"] for row in profile.rows() if row["time_us"]}
    theirs = {it["hlo_op_name"]: it for it in in_xprof(profile, tmp_path, "hlo_stats")}
    assert len(ours) == 18
    for name, us in ours.items():
        assert theirs[name]["occurrences"] == 3
        assert theirs[name]["avg_self_time"] == pytest.approx(us, rel=0.15), name


def timeline_us(profile):
    """Each op's time over all its slices, and the number of steps."""
    timeline = json.loads(bytes(profile))["modules"][0]["runs"][0]["timeline"]
    totals = collections.Counter()
    for step in timeline["steps"]:
        for op, _, nanos in step["slices"]:
            totals[timeline["ops"][op]] += nanos / 1e3
    return totals, len(timeline["steps"])


@pytest.mark.parametrize("name", ["planted", "gpt2", "scan_rnn", "gpt2_train"])
@pytest.mark.sampled(2)
def test_xprof_lists_fused_ops_and_counts_no_time_twice(name, tmp_path):
    profile = hloprof.load(path_of(name))
    listed = {op["hlo_op_name"]: op for op in in_xprof(profile, tmp_path, "hlo_stats")}
    totals, steps = timeline_us(profile)
    loops = {row["name"] for row in profile.rows() if row["opcode"] == "while"}
    rows = profile.rows(modules=profile.steps()[0]["module"])
    fused = [row for row in rows if row["self_us"] is not None]
    assert fused and set(listed) == set(totals) - loops | {row["name"] for row in fused}

    by_kernel = collections.Counter()
    for row in rows:
        by_kernel[row["fusion"] or row["name"]] += listed.get(row["name"], {}).get("total_time", 0)
    assert all(by_kernel[op] == pytest.approx(totals[op]) for op in set(totals) - loops)
    slowest = max(fused, key=lambda row: row["self_us"])
    assert listed[slowest["name"]]["avg_time"] == pytest.approx(slowest["self_us"], rel=0.05)
    per_step = slowest["count"] / profile.steps()[0]["count"]
    assert listed[slowest["name"]]["occurrences"] == steps * per_step


def test_xprof_gets_a_split_fusion_as_its_pieces_only(tmp_path):
    profile = hloprof.load(path_of("gpt2.split"))
    listed = {op["hlo_op_name"]: op for op in in_xprof(profile, tmp_path, "hlo_stats")}
    (tanh,) = (row for row in profile.rows() if row["opcode"] == "tanh")
    assert listed[tanh["name"]]["avg_time"] == pytest.approx(tanh["alone_us"], rel=0.1)
    assert tanh["fusion"] not in listed


def test_xprof_shows_kernel_details(tmp_path):
    profile = hloprof.load(path_of("gpt2"))
    row, kernels = profile.rows()[0], in_xprof(profile, tmp_path, "kernel_stats")
    (launch,) = row["kernel_details"]
    shown = kernels[0]
    assert (shown["kernel_name"], shown["registers_per_thread"], shown["grid_dim"]) == (
        row["name"],
        launch["registers"],
        ",".join(map(str, launch["grid"])),
    )


@pytest.mark.filterwarnings("ignore:builtin type")
def test_jax_reads_the_xplane(tmp_path):
    profile = hloprof.load(path_of("planted"))
    profile.export(tmp_path / "p.xplane.pb")
    planes = jax.profiler.ProfileData.from_file(str(tmp_path / "p.xplane.pb"))
    (line,) = planes.find_plane_with_name("/device:GPU:0").lines
    events = [(event.duration_ns, dict(event.stats)) for event in line.events]
    assert sum(nanos for nanos, _ in events) / 1e3 == pytest.approx(timeline_us(profile)[0].total())
    stats = max(events, key=lambda event: event[0])[1]
    assert stats["hlo_op"] == "loop_subtract_fusion::tan.1.7" and stats["attributed"]
    assert stats["kernel_details"].startswith("regs:")


def test_large_constants_stay_out_of_a_profile_that_xprof_still_reads(tmp_path):
    table = jax.device_get(jax.random.normal(jax.random.key(0), (500, 500)))
    _, profile = hloprof.measure(lambda x: jnp.tanh(x + table), "stamp", iterations=2)(table)
    assert len(bytes(profile)) < table.nbytes / 20
    listed = {op["hlo_op_name"] for op in in_xprof(profile, tmp_path, "hlo_stats")}
    assert profile.rows()[0]["name"] in listed


def test_a_programs_own_text_stays_text(cli, tmp_path):
    assert cli("run", "-o", "p", "job.py", script=HOSTILE_JOB).returncode == 0
    (tmp_path / "job.py").unlink()
    assert HOSTILE in json.loads(cli("report", "p", "--format=json").stdout)[0]["scope"]
    for options in (["--by=source"], ["--by=scope"], ["--by=scope", "--format=csv"]):
        shown = cli("report", "p", *options).stdout
        assert "<img src=x" in shown and "\x1b" not in shown
    assert next(csv.DictReader(io.StringIO(shown)))["name"].startswith("'=1+1")

    profile = hloprof.load(tmp_path / "p")
    profile.export(tmp_path / "t.json.gz")
    events = json.loads(gzip.decompress((tmp_path / "t.json.gz").read_bytes()))["traceEvents"]
    assert any(HOSTILE in event["args"].get("scope", "") for event in events)
    listed = in_xprof(profile, tmp_path, "hlo_stats")
    assert any(HOSTILE in op["tf_op_name"] for op in listed)


def test_an_op_in_flax_has_the_users_line():
    linen = pytest.importorskip("flax.linen")
    layer, x = linen.Dense(64), jnp.ones((64, 64))
    weights = layer.init(jax.random.key(0), x)

    def model(weights, x):
        return layer.apply(weights, x)

    _, profile = hloprof.measure(model, "stamp", iterations=2)(weights, x)
    assert "flax/linen/linear.py" in profile.hlo() and "_measure.py" not in profile.hlo()
    lines = {line["code"] for line in profile.rows(by="source") if line["name"]}
    assert lines == {"return layer.apply(weights, x)"}


def test_pandas_gets_figures_as_numbers():
    pandas = pytest.importorskip("pandas")
    profile = hloprof.load(path_of("gpt2"))
    frame = profile.to_pandas()
    assert list(frame.columns) == list(profile.rows()[0]) and len(frame) == len(profile.rows())
    assert frame.time_us.sum() == pytest.approx(profile.to_pandas(by="source").time_us.sum(), 1e-4)
    assert frame.alone_us.isna().all() and pandas.api.types.is_float_dtype(frame.alone_us)
    with hloprof.trace() as empty:
        pass
    assert "self_us" in empty.to_pandas()


def test_wrong_options_are_named():
    profile = hloprof.load(path_of("planted"))
    for call, kind, cause in [
        (lambda: profile.table(by="line"), ValueError, "kernel, opcode, scope, source"),
        (lambda: profile.rows(top=0), ValueError, "top must be"),
        (lambda: profile.rows(tpo=1), TypeError, "tpo"),
        (lambda: profile.table(filter="absent"), hloprof.HloprofError, "no op matches `absent`"),
        (lambda: profile.export("report"), ValueError, "tells no format"),
    ]:
        with pytest.raises(kind, match=cause):
            call()


def test_diff_in_python():
    diff = hloprof.diff(hloprof.load(path_of("gpt2")), hloprof.load(path_of("gpt2.tan")))
    assert diff.programs[0]["changes"][0]["opcode"] == "tan"
    assert "The largest change is `tan` at workloads.py:" in str(diff)


def test_reports_need_no_jax(python):
    script = f"""
        import sys
        sys.modules["jax"] = sys.modules["jaxlib"] = sys.modules["numpy"] = None
        import hloprof
        profile = hloprof.load({str(path_of("gpt2"))!r})
        for name in ["a.html", "a.json.gz", "a.xplane.pb", "a.pbtxt", "a.csv"]:
            profile.export(name)
        print(profile.table(by="source"))
    """
    assert 'return x @ p["w"] + p["b"]' in python(script).stdout


def on_a_terminal(columns, *arguments, **env):
    ours, theirs = pty.openpty()
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", 50, columns, 0, 0))
    env = os.environ | {"TERM": "xterm", "NO_COLOR": "", "COLUMNS": ""} | env
    command = [sys.executable, "-m", "hloprof", *map(str, arguments)]
    with (
        subprocess.Popen(command, stdout=theirs, stderr=theirs, env=env),
        open(ours, "rb") as screen,
    ):
        os.close(theirs)
        shown = b""
        try:
            while more := screen.read1():
                shown += more
        except OSError:  # How a terminal says that the other side has closed it.
            pass
    return shown.decode()


def test_a_terminal_gets_one_screen_whose_command_shows_more(cli):
    report = ("report", GPT2_TRAIN)
    shown = on_a_terminal(100, *report, NO_COLOR="1")
    assert "\x1b" not in shown and len(shown.splitlines()) <= 48
    assert 90 < max(map(len, shown.splitlines())) <= 100
    order = ["GPU is busy", "Findings:", "µs a step", "loop_convert_fusion", "More: hloprof report"]
    assert sorted(order, key=shown.index) == order

    report = ("report", path_of("one_hot_embedding"))
    assert "\x1b[1m" in on_a_terminal(90, *report)
    assert "Not listed: 46 kernels" in on_a_terminal(90, *report, "--top=20")
    piped = cli(*report).stdout
    assert "\x1b" not in piped and "Not listed" not in piped and "Left out to fit" not in piped
    assert "name a file with -o" in on_a_terminal(90, *report, "--format=xplane")


def test_a_run_on_a_terminal_keeps_what_its_screen_leaves_out(tmp_path):
    job = tmp_path / "job.py"
    job.write_text("import jax; jax.jit(lambda x: x * 2)(jax.numpy.ones(9))")
    shown = on_a_terminal(200, "run", "--mode=stamp", job, TMPDIR=str(tmp_path), NO_COLOR="1")
    (saved,) = tmp_path.glob("hloprof-*.hloprof")
    assert f"More: hloprof report {saved} --open" in shown
    assert hloprof.load(saved).brief().splitlines()[0] in shown

"""Outside HLO files, from the folder that HLOPROF_SHARED names, with XLA's parser as the judge."""

import csv
import json
import os
import subprocess
import sys
from collections import Counter
from pathlib import Path

import jax
import pytest

from hloprof import _native

CORPUS = Path(os.environ.get("HLOPROF_SHARED", "")) / "corpus"
MODES = ("stamp", "probe", "split")
REFUSALS = ["not scheduled", "no op that does work", "ill-formed", "has no shape"]
# In a process of its own, as XLA may abort. The last line then names the file.
PARSE = """import sys; from jaxlib import _hlo
for path in sys.argv[1:]: print(path, flush=True); _hlo.hlo_module_from_text(open(path).read())"""

pytestmark = [
    pytest.mark.skipif("HLOPROF_SHARED" not in os.environ, reason="needs HLOPROF_SHARED"),
    pytest.mark.skipif(jax.__version_info__ < (0, 11), reason="the counts are from JAX 0.11"),
]


def command(capfd, *arguments):
    status = _native.command(["hloprof", *map(str, arguments)], sys.executable)
    return status, *capfd.readouterr()


def test_xla_accepts_every_rewrite_that_is_not_refused(capfd, tmp_path):
    with (CORPUS / "MANIFEST.tsv").open() as manifest:
        rows = list(csv.DictReader(manifest, delimiter="\t", quoting=csv.QUOTE_NONE))
    outcomes = Counter()
    for row in rows if os.environ.get("HLOPROF_ALL") else rows[::3]:
        path = CORPUS / row["file"]
        status, listed, errors = command(capfd, "ops", path, "--format=json")
        if row["xla_parses"] != "yes":
            assert status == 0 or errors.startswith("hloprof: error: "), path
            continue
        fusions = [op for op in json.loads(listed) if op["opcode"] in ("fusion", "fusion-start")]
        assert len(fusions) == int(row["fusions"]), path
        for mode in MODES:
            for target in ("gpu", "cpu"):
                output = tmp_path / f"{mode}.{target}.{path.name}"
                options = [f"--mode={mode}", f"--target={target}", "-o", output]
                status, _, errors = command(capfd, "instrument", path, *options)
                reasons = [reason for reason in REFUSALS if reason in errors]
                assert status == 0 or (status == 1 and reasons), errors
                outcomes[mode, target, reasons[0] if status else "rewritten"] += 1
    print(*sorted(outcomes.items()), sep="\n")
    assert_xla_parses(sorted(tmp_path.iterdir()))


def test_every_module_from_an_amd_gpu_rewrites_in_each_mode(capfd, tmp_path):
    """None may be refused, and both `probe` and `split` must find work in them."""
    paths, stamps = sorted(CORPUS.glob("tracelens-*.hlo")), Counter()
    for path in paths:
        for mode in MODES:
            output = tmp_path / f"{mode}.{path.name}"
            options = [f"--mode={mode}", "--target=gpu", "-o", output]
            status, _, errors = command(capfd, "instrument", path, *options)
            assert status == 0, errors
            count = output.read_text().count('custom_call_target="hloprof_stamp')
            assert count >= 4, output
            stamps[mode] += count
    print(len(paths), "modules;", stamps)
    assert min(stamps["probe"], stamps["split"]) > stamps["stamp"]
    assert_xla_parses(sorted(tmp_path.iterdir()))


def assert_xla_parses(written):
    parsed = subprocess.run([sys.executable, "-c", PARSE, *written], capture_output=True, text=True)
    assert parsed.returncode == 0, (parsed.stdout.split()[-1], parsed.stderr[-2000:])
    assert len(parsed.stdout.split()) == len(written) > 0

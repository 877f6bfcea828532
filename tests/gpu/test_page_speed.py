"""Shows how long the page takes for `gpt2_train`, and for a program of ten copies of it."""

import json
import re
import statistics
import time

import pytest

import hloprof
from gpu.figures import AtMost
from recorded import GPT2_TRAIN

pytestmark = [pytest.mark.bench, pytest.mark.timed]

ROUNDS = 5
DRAWN = "new Promise(done => requestAnimationFrame(() => setTimeout(done)))"


def tenfold(profile, path):
    content = json.loads(bytes(profile))
    module = content["modules"][0]
    (run,) = module["runs"]
    rows, body = json.dumps(run["rows"]), module["hlo"][module["hlo"].index("\n%") :]
    for copy in range(1, 10):
        renamed = re.sub(r"%[\w.-]+", rf"\g<0>.c{copy}", body).replace("ENTRY ", "")
        module["hlo"] = module["hlo"].replace("\nENTRY ", f"{renamed}\nENTRY ")
        names = r'("(?:name|fusion|dominator|probed_as|array)": "[^"]+)'
        run["rows"] += json.loads(re.sub(names, rf"\1.c{copy}", rows).replace("(h", f"(h{copy}0"))
    path.write_text(json.dumps(content))
    return hloprof.load(path)


def seconds(opened, path):
    """Until each action's result is drawn."""
    page = opened(path)
    actions = {
        "open": lambda: page.goto("about:blank") or page.goto(path.as_uri()),
        "kernel": lambda: page.dispatch_event("#first-kernels tbody tr", "click"),
        "ops": lambda: page.dispatch_event("#tabs >> text=Fused ops", "click"),
        "sort": lambda: page.dispatch_event("#fused-ops th button", "click"),
        "search": lambda: page.fill("#search", "mul.206"),
        "scopes": lambda: page.dispatch_event("#tabs >> text=Scopes", "click"),
        "roofline": lambda: page.dispatch_event("#tabs >> text=Roofline", "click"),
    }
    taken = {name: [] for name in actions}
    for name, act in list(actions.items()) * ROUNDS:
        start = time.perf_counter()
        act()
        page.evaluate(DRAWN)
        taken[name].append(time.perf_counter() - start)
    page.close()
    return {name: statistics.median(all_) for name, all_ in taken.items()}


def test_the_page_opens_soon_and_grows_with_the_program(opened, tmp_path, figures):
    profile, times = hloprof.load(GPT2_TRAIN), []
    for name, it in [("gpt2_train", profile), ("ten times", tenfold(profile, tmp_path / "p"))]:
        it.export(path := tmp_path / "page.html")
        times.append(taken := seconds(opened, path))
        kernels = sum(not row["fusion"] for row in it.rows(modules="train_step"))
        growth = AtMost(taken["open"] / times[0]["open"], 10)
        cells = taken | {"open": AtMost(taken["open"], 1.5)} if it is profile else taken
        figures("page", name, kernels=kernels, mb=path.stat().st_size / 1e6, growth=growth, **cells)

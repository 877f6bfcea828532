"""Drives the HTML report in headless Chromium."""

import json
import os
import shutil

import pytest

import hloprof
from recorded import FIXTURES, HOSTILE_JOB, path_of

playwright = pytest.importorskip("playwright.sync_api")
expect = playwright.expect
CHROMIUM = os.environ.get("CHROMIUM") or shutil.which("chromium")
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="needs `chromium`, or its path in CHROMIUM")


@pytest.fixture(scope="module")
def browser():
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=CHROMIUM)


@pytest.fixture
def opened(browser, tmp_path):
    """Any error of the page's, and any request for another file, fails the test."""
    context, faults = browser.new_context(offline=True), []
    page, path = context.new_page(), tmp_path / "report.html"
    page.on("pageerror", lambda error: faults.append(error))
    page.on("console", lambda message: faults.append(message.text))
    page.on("request", lambda request: request.url == path.as_uri() or faults.append(request.url))

    def open_page(source):
        path.write_text(source) if isinstance(source, str) else source.export(path)
        page.goto(path.as_uri())
        return page

    yield open_page
    context.close()
    assert faults == []


def column(page, title):
    titles = page.locator("#table th").all_inner_texts()
    return page.locator(f"#table td:nth-child({titles.index(title) + 1})").all_inner_texts()


@pytest.mark.sampled(2)
def test_a_search_leads_to_a_kernel_its_ops_and_their_source(opened):
    profile = hloprof.load(path_of("gpt2_train"))
    kernel, tanh = profile.rows(filter="jvp(h3/mlp)/tanh", top=1)[:2]
    page = opened(profile)
    expect(page.locator("#found")).to_have_text("848 of 848")
    page.fill("#search", "jvp(h3/mlp)/tanh")
    assert column(page, "name")[0] == kernel["name"] and len(column(page, "name")) < 4
    page.click("#table tbody tr")

    expect(page.locator("#kernel h2")).to_contain_text(kernel["name"])
    expect(page.locator("#kernel")).to_contain_text(f"{kernel['time_us']:.2f} ± ")
    expect(page.locator("#kernel")).to_contain_text("regs:")
    ops = {row["name"] for row in profile.rows() if row["fusion"] == kernel["name"]}
    drawn = page.locator("#graph g").evaluate_all("all => all.map(node => node.dataset.op)")
    assert len(ops) > 5 and ops <= set(drawn)
    expect(page.locator("#graph .chosen")).to_have_attribute("data-op", tanh["name"])
    expect(page.locator("#hlo .chosen")).to_contain_text(f"%{tanh['name']} = ")
    expect(page.locator("#source .chosen")).to_contain_text("jax.nn.gelu(")
    expect(page.locator("#calls")).to_contain_text("train_step")


def test_the_table_sorts_and_rolls_up(opened):
    profile = hloprof.load(path_of("gpt2"))
    page, kernels = opened(profile), [row for row in profile.rows() if not row["fusion"]]
    page.click("#table th >> text=time µs")
    page.click("#table th >> text=time µs")
    assert column(page, "time µs") == [f"{us:.2f}" for us in sorted(k["time_us"] for k in kernels)]
    assert page.locator("#table .whisker").count() == len(kernels)

    page.select_option("#listing", "by source line")
    lines = profile.rows(by="source")
    assert column(page, "source") == [line["name"] for line in lines]
    for by, listing in [
        ("source", "by source line"),
        ("scope", "by scope"),
        ("opcode", "by opcode"),
    ]:
        for index, line in enumerate(profile.rows(by=by, top=4)):
            page.select_option("#listing", listing)
            page.locator("#table tbody tr").nth(index).click()
            assert len(column(page, "name")) == line["kernels"]


def test_the_finding_the_flame_graph_and_the_graph_agree(opened):
    profile = hloprof.load(path_of("planted"))
    page, (kernel, *ops) = opened(profile), profile.rows()
    (tan,) = (op for op in ops if op["opcode"] == "tan")
    widths = {
        name: page.locator("#flame").get_by_text(name, exact=True).bounding_box()["width"]
        for name in (kernel["name"], tan["name"], "(base)")
    }
    for name, us in [(tan["name"], tan["self_us"]), ("(base)", kernel["base_us"])]:
        assert widths[name] / widths[kernel["name"]] == pytest.approx(us / kernel["time_us"], 0.01)

    page.click(f"#graph [data-op='{ops[0]['name']}']")
    expect(page.locator("#op")).to_contain_text("self < error")
    page.click(f"#summary li >> text={tan['name']}")
    expect(page.locator("#op")).to_contain_text(f"self {tan['self_us']:.2f} ± ")
    fills = page.locator("#graph rect").evaluate_all(
        "all => all.map(n => getComputedStyle(n).fill)"
    )
    assert len(set(fills)) == 2


def test_the_flame_graph_zooms_and_the_roofline_chooses(opened):
    profile = hloprof.load(path_of("gpt2"))
    page = opened(profile)
    scope = page.locator("#flame").get_by_text("mlp", exact=True)
    whole = page.locator(".flame").bounding_box()["width"]
    assert scope.bounding_box()["width"] < 0.9 * whole
    scope.click()
    assert scope.bounding_box()["width"] == pytest.approx(whole)

    plotted = [row["name"] for row in profile.rows() if row["flops"]]
    expect(page.locator("#roofline circle")).to_have_count(len(plotted))
    page.locator("#roofline circle").last.dispatch_event("click")
    expect(page.locator("#kernel h2")).to_contain_text(plotted[-1])


@pytest.mark.parametrize(
    "path", [*sorted(FIXTURES.glob("v*")), path_of("scan_rnn")], ids=lambda p: p.name
)
def test_every_kernel_of_every_format_version_shows(opened, path):
    page = opened(hloprof.load(path))
    for run in range(page.locator("#runs option").count()):
        page.select_option("#runs", index=run)
        for row in page.locator("#table tbody tr").all():
            row.dispatch_event("click")
            shown = page.inner_text("main")
            assert not any(word in shown for word in ("undefined", "NaN", "no HLO for it"))


def test_a_programs_text_stays_text_in_the_page_and_in_a_notebook(opened, cli, tmp_path):
    assert cli("run", "-o", "p", "job.py", script=HOSTILE_JOB).returncode == 0
    profile = hloprof.load(tmp_path / "p")
    for source in (profile, f"<meta charset=utf-8>{profile._repr_html_()}"):
        frame = opened(source).frames[-1]
        expect(frame.locator("#source")).to_contain_text("# =1+1</script><img src=x onerror=")
        expect(frame.locator("#kernel h2")).to_contain_text("</script>")
        assert frame.locator("img").count() == 0 and frame.title().endswith("hloprof")


def test_an_empty_profile_says_why(opened):
    with hloprof.trace() as empty:
        pass
    expect(opened(empty).locator("#warnings")).to_contain_text("no JAX program ran in the block")


def divided(tmp_path):
    """`planted`, with made-up figures for what its base holds."""
    content = json.loads(bytes(hloprof.load(path_of("planted"))))
    kernel, *ops = content["modules"][0]["runs"][0]["rows"]
    quarter = kernel["base_us"] / 4
    figures = {"shape": "f32[8]", "position": 0, "bytes": 32, "time_us": quarter, "error_us": 0.01}
    kernel["launch_us"] = kernel["unexplained_us"] = quarter
    kernel["traffic"] = [
        {"kind": kind, "array": name, "is_argument": kind == "load", "is_measured": True} | figures
        for kind, name in [("load", "<b>['w']"), ("store", kernel["name"])]
    ]
    (tan,) = (op for op in ops if op["opcode"] == "tan")
    tan.update(unhidden_us=0.0123, unhidden_error_us=0.0011)
    (tmp_path / "p").write_text(json.dumps(content))
    return hloprof.load(tmp_path / "p"), kernel


def test_loads_stores_and_the_launch_take_the_place_of_the_base(opened, tmp_path):
    profile, kernel = divided(tmp_path)
    page, names = opened(profile), ["load <b>['w']", "store", "(launch)", "(unexplained)"]
    assert page.locator("#parts td:first-child").all_inner_texts() == names
    flame = page.locator(".flame")
    whole = flame.get_by_text(kernel["name"], exact=True).bounding_box()["width"]
    for name in names:
        width = flame.get_by_text(name, exact=True).bounding_box()["width"]
        assert width / whole == pytest.approx(kernel["launch_us"] / kernel["time_us"], 0.02)
    expect(page.locator("#op")).to_contain_text("at most 12.3 ± 1.1 ns")

    page.select_option("#listing", "by array")
    page.fill("#search", "['w']")
    assert column(page, "array") == ["<b>['w']"]
    page.click("#table tbody tr")
    assert column(page, "name") == [kernel["name"]]

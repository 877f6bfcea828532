"""What each view of the page shows, against the profile's own rows, in headless Chromium."""

import json
import re

import pytest

import hloprof
from common import SAMPLES
from pages import all_rows, column, micros, number, open_tab, rows, title_of_details
from recorded import FIXTURES, GPT2_TRAIN, path_of


@pytest.fixture(scope="module")
def embedding():
    return hloprof.load(path_of("one_hot_embedding"))


def edited(profile, tmp_path, edit):
    content = json.loads(bytes(profile))
    edit(content["modules"][0])
    (tmp_path / "edited").write_text(json.dumps(content))
    return hloprof.load(tmp_path / "edited")


def test_a_finding_leads_to_its_lines_kernels_and_arrays(opened, embedding):
    finding, page = embedding.rows(by="finding")[0], opened(embedding)
    page.click("#findings h3 a")
    assert set(column(page, "finding-kernels", "kernel")) == set(finding["ops"])
    assert len(rows(page, "finding-lines")) == len(finding["sources"])
    moved = {it["shape"] for op in finding["ops"] for it in embedding[op]["traffic"]}
    assert {row["shape"] for row in all_rows(page, "finding-arrays")} == moved
    for table, title in [("lines", "line"), ("kernels", "kernel"), ("arrays", "array")]:
        name = column(page, f"finding-{table}", title)[0]
        page.click(f"#finding-{table} tbody tr")
        assert title_of_details(page) == name
        page.click(".crumbs a")


def test_a_line_lists_each_kernels_part_in_it(opened, embedding):
    line = next(it for it in embedding.rows(by="source") if "jnp.square" in it["code"])
    expected, kernel = {}, None
    for row in embedding.rows():
        kernel = kernel if row["fusion"] else row
        us = row["self_us"] if row["fusion"] else (row["base_us"] or row["time_us"])
        if us is not None and (row["source"] or kernel["source"]) == line["name"]:
            expected[kernel["name"]] = expected.get(kernel["name"], 0) + us
    members = all_rows(opened(embedding, f"line={line['name']}"), "members")
    assert {row["kernel"] for row in members} == set(expected)
    clear = [row for row in members if not row["its part µs"].startswith("<")]
    for row in clear:
        assert number(row["its part µs"]) == pytest.approx(expected[row["kernel"]], abs=0.011)
    assert any(row["its part µs"] != row["whole kernel µs"] for row in members)


@pytest.fixture(scope="module")
def train(tmp_path_factory):
    profile, path = hloprof.load(GPT2_TRAIN), tmp_path_factory.mktemp("train") / "page.html"
    profile.export(path)
    return profile, path


def test_like_scopes_have_one_total_in_the_table_and_in_the_flame_graph(opened, train):
    profile, path = train
    layers = {it["name"]: it["time_us"] for it in profile.rows(by="scope", depth=2) if it["name"]}
    attention = [us for name, us in layers.items() if re.fullmatch(r"h\d+/attn", name)]
    page = opened(path, "view=scopes")
    for name, us, count in [
        ("h*/attn", sum(attention), "12"),
        ("h3/attn", layers["h3/attn"], None),
    ]:
        (row,) = (row for row in all_rows(page, "scopes") if row["scope"] == name)
        assert number(row["total µs"]) == pytest.approx(us, abs=0.02) and row.get("layers") == count
        assert number(row["own µs"]) < us / 2
        box = page.locator(f".flame a[title^='{name}\\a ']")
        assert f"total: {row['total µs']} ± {row['± µs']} µs" in box.get_attribute("title")
        whole = page.locator(".flame").bounding_box()["width"]
        assert box.bounding_box()["width"] / whole == pytest.approx(
            number(row["share"]) / 100, 0.02
        )
        box.click()
        assert box.bounding_box()["width"] == pytest.approx(
            page.locator(".flame").bounding_box()["width"]
        )
        assert f"total {row['total µs']}" in page.inner_text("#details")
        page.click("#close")
        page.uncheck("#joins")


def test_a_whole_name_comes_before_more_expensive_ops_that_begin_with_it(opened, train):
    page = opened(train[1])
    page.fill("#search", "mul.206")
    page.press("#search", "Enter")
    assert column(page, "hits", "name")[:2] == ["mul.206", "mul.2067.5"]
    assert page.inner_text("#op b") == "mul.206"


def test_every_kernel_is_in_a_dot_that_can_be_hit(opened, train):
    page = opened(train[1], "view=roofline")
    hit = page.locator("#view circle").evaluate_all(
        """all => all.filter(dot => {
            const { x, y, width, height } = dot.getBoundingClientRect();
            return document.elementFromPoint(x + width / 2, y + height / 2) === dot;
        }).map(dot => +dot.dataset.kernels)"""
    )
    assert sum(hit) == 848


def test_the_roofline_zooms_and_each_dot_lists_its_kernels(opened, embedding):
    page = opened(embedding, "view=roofline")
    dots = page.locator("#roofline circle")
    assert "memory-bound" in page.inner_text("#view .keys")
    for row in rows(page, "roofline-kernels"):
        shares = (embedding[row["kernel"]][key] or 0 for key in ("bandwidth_share", "flops_share"))
        assert number(row["of peak"].strip("<")) == pytest.approx(100 * max(shares), abs=0.11)
    assert page.locator("#strip circle").count() > 0

    crowded = max(dots.all(), key=lambda dot: int(dot.get_attribute("data-kernels")))
    count = int(crowded.get_attribute("data-kernels"))
    crowded.click()
    assert len(all_rows(page, "roofline-kernels")) == count > 1
    assert page.locator("#roofline .chosen").count() == 1
    before = page.inner_html("#roofline")
    page.click("[title='Zoom in']")
    zoomed = page.locator("#roofline .tick").all_text_contents()
    assert page.inner_html("#roofline") != before
    page.reload()
    assert page.locator("#roofline .tick").all_text_contents() == zoomed
    page.click("text=Reset")
    assert page.inner_html("#roofline") == before


def test_a_kernels_graph_has_costs_on_its_ops_and_on_its_edges(opened):
    profile = hloprof.load(path_of("float_exponent"))
    op = max(profile.rows(), key=lambda row: row["self_us"] or 0)
    kernel = profile[op["fusion"]]
    page = opened(profile, f"kernel={kernel['name']}")
    assert page.get_attribute("#graph .chosen", "data-op") == op["name"]
    assert micros(op["self_us"]) in page.text_content("#graph .chosen")
    assert "**" in page.inner_text("#source .chosen")
    drawn = page.locator("#graph [data-op]").evaluate_all("all => all.map(it => it.dataset.op)")
    assert {row["name"] for row in profile.rows() if row["fusion"] == kernel["name"]} <= set(drawn)
    assert page.locator("#graph [data-part]").count() == len(kernel["traffic"])
    overflows = "it => it.scrollHeight > it.clientHeight || it.scrollWidth > it.clientWidth"
    page.click("[title='Enlarge the graph']", click_count=3)
    assert page.locator("#graph").evaluate(overflows)
    page.click("button:text-is('Fit')")
    assert not page.locator("#graph").evaluate(overflows)


def test_an_edge_has_the_cost_of_its_own_array(opened, embedding):
    def clear(row):
        traffic = row["traffic"] or []
        return [it for it in traffic if it["is_measured"] and it["time_us"] > it["error_us"]]

    kernel = max(embedding.rows(), key=lambda row: len(clear(row)))
    page = opened(embedding, f"kernel={kernel['name']}")
    assert len(clear(kernel)) > 2
    for it in clear(kernel):
        result = "" if it["result"] is None else f"#{it['result']}"
        name = f"load {it['array']}{result}" if it["kind"] == "load" else f"store {result}".strip()
        assert micros(it["time_us"]) in page.text_content(f'#graph [data-part="{name}"] .cost')
    page.click("#graph .node.store")
    assert kernel["name"] in {row["kernel"] for row in all_rows(page, "uses")}


def test_arrays_and_the_peak_of_memory(opened, embedding):
    page, held = opened(embedding, "view=memory"), embedding.rows(by="memory")
    assert column(page, "held", "array") == [it["name"] for it in held][:100]
    peak = page.locator("#view .plot text", has_text="during").text_content()
    assert number(peak.split()[0]) == pytest.approx(sum(it["bytes"] for it in held) / 1e9, 0.05)
    open_tab(page, "Arrays")
    first = embedding.rows(by="array")[0]
    page.click("#arrays tbody tr")
    assert title_of_details(page) == first["name"]
    assert len(all_rows(page, "uses")) == first["loads"] + first["stores"]


def test_a_loop_has_its_cost_per_trip(opened):
    profile = hloprof.load(SAMPLES / "profiles" / "scan_rnn.hloprof.xz")
    (loop,) = (row for row in profile.rows() if row["trips"])
    page = opened(profile, "view=loops")
    (row,) = rows(page, "loops")
    assert (row["trips"], row["µs a trip"]) == ("64", micros(loop["trip_us"]))
    page.click("#loops tbody tr")
    assert page.inner_text("#details b").startswith(row["µs a step"])
    assert page.locator("#inside .chosen").count() == 0
    inside = {row["kernel"]: row["µs a trip"] for row in all_rows(page, "inside")}
    body = next(row for row in profile.rows() if row["parent"] == loop["name"])
    assert inside[body["name"]] == micros(body["mean_us"])


def test_the_timeline_shows_the_idle_time_and_opens_kernels(opened):
    profile = hloprof.load(FIXTURES / "h200" / "blocking_read.hloprof.gz")
    page, step = opened(profile), profile.steps()[0]
    assert "the GPU is busy for" in page.inner_text("#clock")
    open_tab(page, "Timeline")
    idle = [row for row in all_rows(page, "gaps") if row["gap"] == "idle"]
    assert sum(number(row["µs"]) for row in idle) == pytest.approx(step["idle_us"], 0.5)
    assert " at " in idle[0]["the host, mostly"]
    page.click("canvas", position={"x": 100, "y": 90})
    assert title_of_details(page) in profile
    assert page.inner_text("#pointed").startswith(title_of_details(page))
    page.fill("#search", line := idle[0]["the host, mostly"].split(" at ")[1])
    assert line in column(page, "hits", "name")
    page.go_back()
    before = page.locator("canvas").evaluate("it => it.toDataURL()")
    page.click("#gaps tbody tr")
    assert page.locator("canvas").evaluate("it => it.toDataURL()") != before


def test_the_slowest_device_is_named_with_the_spread(opened, tmp_path):
    def slow_down_the_second(module):
        for run, us in zip(module["runs"], [3000, 4000], strict=True):
            run["step"] = {"median_us": us, "error_us": 10}

    page = opened(edited(hloprof.load(FIXTURES / "v3.hloprof"), tmp_path, slow_down_the_second))
    assert page.inner_text("#spread") == (
        "Of 2 devices, cpu:2048 is the slowest, with 4.0 ms a step. "
        "The fastest, cpu:0, takes 3.0 ms (25.0% less)."
    )
    assert column(page, "devices", "device") == ["cpu:2048", "cpu:0"]
    page.click("#devices tbody tr >> nth=1")
    assert "on cpu:0" in page.input_value("#runs") and "3.0 ms on cpu:0" in page.inner_text("#step")


def test_a_diff_is_a_page(opened, cli, tmp_path):
    paths = path_of("gpt2.tan"), path_of("gpt2")
    assert cli("diff", *paths, "-o", "diff.html").returncode == 0
    (program,) = hloprof.diff(*map(hloprof.load, paths)).programs
    page = opened(tmp_path / "diff.html")
    assert "The finding that is gone promised" in page.inner_text("#verdict")
    assert page.inner_text("#findings h3").startswith("Gone: ")
    for tab, key in [("Lines", "lines"), ("Scopes", "scopes"), ("Ops", "changes")]:
        open_tab(page, tab)
        changes = [number(it) for it in column(page, key, "change µs")]
        assert changes == pytest.approx([it["change_us"] for it in program[key]], abs=0.006)
    page.click("#changes tbody tr")
    assert title_of_details(page) == program["changes"][0]["name"]


SWEEP = """() => {
    const texts = [];
    for (const tab of document.querySelectorAll("#tabs a")) {
        tab.click();
        texts.push(document.querySelector("#view").textContent);
        for (const row of [...document.querySelectorAll("#view tr.opens")].slice(0, 4)) {
            if (row.isConnected && !row.closest("#devices, #programs")) row.click();
            texts.push(document.querySelector("#details").textContent);
        }
    }
    return texts.join(" ");
}"""


@pytest.mark.sampled(2)
@pytest.mark.parametrize("path", [*sorted(FIXTURES.glob("v*")), None], ids=lambda p: p and p.name)
def test_every_view_of_every_format_version_and_of_an_import_shows(opened, cli, tmp_path, path):
    if not path:
        trace = FIXTURES / "traces" / "mixed.tuning.nvtx_kern_sum.csv.gz"
        path = tmp_path / "p"
        assert cli("import", trace, "-o", path).returncode == 0
    page = opened(hloprof.load(path))
    for run in range(min(3, page.locator("#runs option").count())):
        page.select_option("#runs", index=run)
        assert not re.findall(
            r".{0,40}(?:undefined|NaN|Infinity|has no such)", page.evaluate(SWEEP)
        )

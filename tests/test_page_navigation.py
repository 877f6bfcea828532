"""The page's search, address, keyboard and tables, in headless Chromium."""

import re
from pathlib import Path

import pytest

import hloprof
from pages import all_rows, column, number, open_tab, title_of_details
from recorded import FIXTURES, HOSTILE_JOB, path_of


@pytest.fixture(scope="module")
def gpt2():
    return hloprof.load(path_of("gpt2"))


def search(page, text):
    page.fill("#search", text)
    page.press("#search", "Enter")


def test_a_name_opens_its_op_however_it_is_written(opened, gpt2):
    name, kernel = "add.3.7", "fusion.46"
    line = next(it for it in gpt2.hlo().splitlines() if f"%{name} = " in it)
    page = opened(gpt2, "view=kernels&filter=cublas")
    for text in (name, f"%{name}", f" %{name.upper()}, ", line):
        search(page, text)
        assert column(page, "hits", "name")[0] == name
        assert title_of_details(page) == kernel
        assert page.inner_text("#op b") == name
        assert f"%{name} = " in page.inner_text("#hlo .chosen")
        page.click("#close")


def test_a_search_finds_launches_and_says_why_a_name_has_no_time(opened, gpt2):
    page = opened(gpt2)
    library = gpt2["cublas-lt-matmul.0"]["kernel_details"][0]["name"]
    for text, kernel in [("gemm_fusion_dot_10", "gemm_fusion_dot.10"), (library, "cublas-lt")]:
        search(page, text)
        assert title_of_details(page).startswith(kernel)
    search(page, "%bitcast.63.0")
    assert "bitcast.63.0 runs nothing, so it has no time" in page.inner_text("#view")
    assert title_of_details(page) == "input_transpose_fusion"
    search(page, re.search(r"%(bitcast\S+) = ", gpt2.hlo())[1])
    assert "no time of its own" in page.inner_text("#op")
    search(page, gpt2["fusion.46"]["shape"])
    assert "fusion.46" in column(page, "hits", "name")
    search(page, "absent.7")
    assert "Nothing in " in page.inner_text("#found")

    open_tab(page, "Kernels")
    page.fill("#filter", "bitcast.63.0")
    assert "The filter leaves none of these 18 rows" in page.inner_text("#kernels")
    page.click("text=Search the whole profile")
    assert column(page, "hits", "name") == ["bitcast.63.0"]


def test_a_search_reaches_other_programs(opened, tmp_path):
    profile = hloprof.load(FIXTURES / "v3.hloprof")
    first = {row["name"] for row in profile.rows() if row["module"] == "jit_exchange"}
    other = next(row for row in profile.rows() if row["name"] not in first and not row["fusion"])
    profile.export(path := tmp_path / "one_device.html", device=other["device"])
    page = opened(path)
    search(page, other["name"])
    assert title_of_details(page) == other["name"]
    assert page.input_value("#runs").startswith(other["module"])


def test_reload_a_shared_address_and_back_give_the_same_view(opened):
    page = opened(hloprof.load(FIXTURES / "v3.hloprof"))
    seen = []
    for act in [
        lambda: open_tab(page, "Kernels"),
        lambda: (page.click("#kernels th >> text=kernel"), page.click("#kernels tbody tr")),
        lambda: page.select_option("#runs", index=1),
        lambda: page.fill("#filter", "sine"),
        lambda: page.click("#kernels tbody tr"),
    ]:
        act()
        seen.append(shown(page))
    assert len({str(it) for it in seen}) == len(seen)
    assert shown(opened(page_path(page), page.url.split("#")[1])) == seen[-1]
    page.reload()
    assert shown(page) == seen.pop()
    for expected in reversed(seen[1:]):
        page.go_back()
        assert shown(page) == expected


def shown(page):
    return page.input_value("#runs"), page.input_value("#filter"), page.inner_text("#panes")


def page_path(page):
    return Path(page.url.split("#")[0].removeprefix("file://"))


def test_an_address_that_names_nothing_says_so(opened, gpt2):
    page = opened(gpt2, "run=99&view=constructor&kernel=<b>&sort-first-lines=x&zoom=x")
    assert "has no such kernel" in page.inner_text("#details")
    assert page.is_visible("#findings")


@pytest.mark.parametrize("width", [1280, 800])
def test_details_open_in_view_and_leave_their_row_in_view(opened, gpt2, width):
    page = opened(gpt2, "view=ops")
    page.set_viewport_size({"width": width, "height": 720})
    page.locator("#fused-ops tbody tr").nth(60).click()
    details = page.locator("#details").bounding_box()
    assert details["y"] + details["height"] <= 720 and details["height"] > 300
    assert 0 < page.locator("#op").bounding_box()["y"] < 650
    view, row = (page.locator(it).bounding_box() for it in ("#view", "#fused-ops .chosen"))
    assert view["y"] <= row["y"] < view["y"] + view["height"] - 10


def test_the_keyboard_reaches_a_kernel_and_keeps_its_place(opened, gpt2):
    page = opened(gpt2, "view=ops")
    focused = page.locator(":focus")
    page.focus("#fused-ops th button")
    page.keyboard.press("Enter")
    assert focused.inner_text() == "op"
    names = [row["op"] for row in all_rows(page, "fused-ops")]
    page.focus("#fused-ops tbody tr")
    for key, name in [("Home", 0), ("ArrowDown", 1), ("End", -1), ("Enter", -1), ("ArrowUp", -2)]:
        page.keyboard.press(key)
        assert focused.locator("td").first.inner_text() == names[name]
    assert page.inner_text("#op b") == names[-2]
    page.focus("#close")
    page.keyboard.press("Escape")
    assert page.is_hidden("#details") and focused.locator("td").first.inner_text() == names[-2]
    page.keyboard.press("Enter")
    page.click("#op a")
    page.click(".crumbs a")
    assert title_of_details(page) == gpt2[names[-2]]["fusion"]
    page.keyboard.press("Escape")
    assert page.locator("#view:focus, #view :focus").count() == 1
    page.keyboard.type("/tanh")
    page.keyboard.press("ArrowDown")
    assert "tanh" in focused.inner_text() and page.input_value("#search") == "tanh"


def rank(text):
    """As a reader would order a column's cells."""
    if text.startswith("<"):
        return -float("inf") if text == "< error" else 0
    figure, *unit = text.split()
    return number(figure) * 1000 ** " kMGT".find(unit[0][0] if unit and unit != ["B"] else " ")


@pytest.mark.sampled(2)
@pytest.mark.parametrize("view", ["kernels", "arrays"])
def test_every_column_sorts_both_ways_with_missing_figures_last(opened, view):
    page = opened(hloprof.load(path_of("dense_update")), f"view={view}")
    assert page.locator(f"#{view} th[aria-sort]").count() == 1
    has_missing = False
    for heading in page.locator(f"#{view} th:has(button)").all():
        orders = set()
        for _ in range(2):
            heading.dispatch_event("click")
            orders.add(order := heading.get_attribute("aria-sort"))
            cells = column(page, view, heading.text_content())
            given = [cell for cell in cells if cell]
            assert cells[: len(given)] == given
            has_missing |= len(given) < len(cells)
            if heading.get_attribute("class") == "number":
                ranks = [rank(cell) for cell in given]
                assert ranks == sorted(ranks, reverse=order == "descending"), heading.text_content()
            else:
                initials = [cell[0].lower() for cell in given if cell[0].isalpha()]
                assert initials == sorted(initials, reverse=order == "descending")
        assert orders == {"ascending", "descending"}
    assert has_missing


def test_a_programs_text_stays_text_in_the_page_and_in_a_notebook(opened, cli, tmp_path):
    assert cli("run", "-o", "p", "job.py", script=HOSTILE_JOB).returncode == 0
    profile = hloprof.load(tmp_path / "p")
    for source in (profile, f"<meta charset=utf-8>{profile._repr_html_()}"):
        frame = opened(source).frames[-1]
        frame.click("#first-kernels tbody tr")
        assert "# =1+1</script><img src=x onerror=" in frame.inner_text("#source")
        for tab in frame.locator("#tabs a:visible").all():
            tab.click()
            assert frame.locator("img").count() == 0 and frame.title().endswith("hloprof")
        open_tab(frame, "Scopes")
        assert "=1+1<" in frame.inner_text("#scopes")
    frame.click("#back")
    assert frame.inner_text("#tabs [aria-current]") == "Roofline"
    compared = opened(f"<meta charset=utf-8>{hloprof.diff(profile, profile)._repr_html_()}")
    open_tab(compared.frames[-1], "Lines")
    assert "<img src=x" in compared.frames[-1].inner_text("#lines")


def test_an_empty_profile_says_why(opened):
    with hloprof.trace() as empty:
        pass
    assert "no JAX program ran in the block" in opened(empty).inner_text("#view")

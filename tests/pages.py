"""Opens pages in headless Chromium, at 1280 by 720."""

import os
import shutil

import pytest

CHROMIUM = os.environ.get("CHROMIUM") or shutil.which("chromium")


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    if not CHROMIUM:
        pytest.skip("needs `chromium`, or its path in CHROMIUM")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=CHROMIUM)


@pytest.fixture
def opened(browser, tmp_path):
    """Takes a profile, HTML or its path. An error of the page's, or a request, fails the test."""
    context = browser.new_context(offline=True, viewport={"width": 1280, "height": 720})
    faults, paths = [], []

    def open_page(source, address=""):
        path = source if isinstance(source, os.PathLike) else tmp_path / f"{len(paths)}.html"
        if source is not path:
            path.write_text(source) if isinstance(source, str) else source.export(path)
        paths.append(path)
        page = context.new_page()
        page.on("pageerror", lambda error: faults.append(error.stack))
        page.on("console", lambda message: faults.append(message.text))
        page.on("request", lambda it: it.url.startswith(path.as_uri()) or faults.append(it.url))
        page.goto(f"{path.as_uri()}#{address}")
        return page

    yield open_page
    context.close()
    assert faults == []


def rows(page, table):
    """Those that the table shows now, each by its columns' titles."""
    return page.locator(f"#{table} table").evaluate(
        """table => {
            const texts = row => [...row.cells].map(cell => cell.textContent);
            const [titles, ...lines] = [...table.rows].map(texts);
            return lines.map(line => Object.fromEntries(line.map((it, at) => [titles[at], it])));
        }"""
    )


def all_rows(page, table):
    found, following = rows(page, table), page.locator(f"#{table} button", has_text="Next")
    while following.get_attribute("aria-disabled") == "false":
        following.dispatch_event("click")
        found += rows(page, table)
    return found


def column(page, table, title):
    return [row[title] for row in rows(page, table)]


def number(text):
    return float(text.replace(",", "").strip("~%"))


def micros(us):
    return f"{us:,.2f}"


def title_of_details(page):
    return page.locator("#details h2").evaluate("heading => heading.firstChild.textContent")


def open_tab(page, title):
    page.locator("#tabs").get_by_text(title, exact=True).click()

"""A figure's way from a test to docs/figures.md."""

import json
import re

import pytest

import figures_page
from gpu.figures import AtLeast, AtMost, entry, judge

MACHINE = {"device": "A card", "jax": "1", "build": "2"}


def page_with(page, **cells):
    machine, table, row, values = json.loads(entry(MACHINE, "replay", "rnn", cells))
    return figures_page.updated(page, {"machine": machine, "tables": {table: {row: values}}})


def test_a_table_is_replaced_with_its_misses_in_bold():
    old = page_with("<!-- replay -->\n\nText.\n", kernels=9, far=AtMost(0, 0), worst_us=1.0)
    assert "| `rnn` | 9 | 0 | 1.00 |" in old
    new = page_with(old, kernels=8, far=AtMost(2, 0), worst_us=None)
    assert new.endswith("- |\n| `rnn` | 8 | **2** |  |\n\n*A card, JAX 1, hloprof 2*\n\nText.\n")
    assert new.count("Kernels") == 1


def test_rows_join_only_if_one_build_measured_them():
    builds = [MACHINE, MACHINE, MACHINE | {"build": "3"}]
    runs = [{"machine": it, "tables": {"hip": {row: {}}}} for row, it in enumerate(builds)]
    assert [list(run["tables"]["hip"]) for run in figures_page.joined(runs)] == [[0, 1], [2]]


def test_the_page_has_a_place_for_each_table():
    places = re.findall(r"^<!-- (\w+) -->$", figures_page.PAGE.read_text(), re.MULTILINE)
    assert sorted(places) == sorted(figures_page.TABLES)


@pytest.mark.parametrize(
    ("figure", "outcome"),
    [
        (AtMost(2, 1), pytest.fail),
        (AtMost(2, 1, tolerated=3), pytest.xfail),
        (AtLeast(1, 3, tolerated=2), pytest.fail),
        (AtMost(float("nan"), 1, tolerated=3), pytest.fail),
    ],
)
def test_a_miss_fails_unless_it_is_a_known_one(figure, outcome):
    with pytest.raises(pytest.fail.Exception) as raised:
        judge({"met": AtLeast(2, 1), "missed": figure})
    assert raised.type is outcome.Exception

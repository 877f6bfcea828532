"""The figures that tests give, their targets, and the JSON that scripts/figures_page.py reads."""

import hashlib
import json
import re
from pathlib import Path
from typing import NamedTuple

import pytest

PROPERTY = "figures"


class AtMost(NamedTuple):
    """Up to `tolerated`, a miss is known: it is bold in the table, and an expected failure."""

    value: float | None
    target: float
    tolerated: float | None = None

    def passes(self, limit):
        return self.value is None or self.value <= limit


class AtLeast(AtMost):
    def passes(self, limit):
        return self.value is None or self.value >= limit


def _missed(cells):
    targets = {name: cell for name, cell in cells.items() if isinstance(cell, AtMost)}
    return {name: cell for name, cell in targets.items() if not cell.passes(cell.target)}


def judge(cells):
    missed = _missed(cells)
    said = "; ".join(f"{name} is {it.value:.3g} for {it.target:.3g}" for name, it in missed.items())
    if any(it.tolerated is None or not it.passes(it.tolerated) for it in missed.values()):
        pytest.fail(f"missed: {said}")
    if missed:
        pytest.xfail(f"a known miss: {said}")


def entry(machine, table, row, cells):
    values = {
        name: cell.value if isinstance(cell, AtMost) else cell for name, cell in cells.items()
    }
    # As text, since NumPy's numbers cannot travel between workers.
    return json.dumps(
        [machine, table, row, values | {"missed": list(_missed(cells))}], default=float
    )


def this_machine():
    import jax

    import hloprof

    files = sorted(Path(hloprof.__file__).parent.rglob("*"))
    code = b"".join(path.read_bytes() for path in files if path.suffix in (".py", ".so"))
    device = jax.devices()[0].device_kind
    if jax.default_backend() == "cpu":
        models = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
        device = f"{len(models)} cores of {models[0]}" if models else device
    return {
        "platform": jax.default_backend(),
        "device": device,
        "jax": jax.__version__,
        "build": f"{hloprof.__version__}+{hashlib.sha256(code).hexdigest()[:8]}",
    }


class Writer:
    """It writes after each row, so that a run that is cut short keeps what it has."""

    def __init__(self, path):
        self.path, self.tables = path, {}

    def pytest_runtest_logreport(self, report):
        for key, value in report.user_properties:
            if key == PROPERTY and report.when == "call":
                machine, table, row, cells = json.loads(value)
                self.tables.setdefault(table, {})[row] = cells
                self.path.parent.mkdir(parents=True, exist_ok=True)
                self.path.write_text(json.dumps({"machine": machine, "tables": self.tables}))

    def pytest_terminal_summary(self, terminalreporter):
        if self.tables:
            terminalreporter.write_line(f"Figures are in {self.path}")

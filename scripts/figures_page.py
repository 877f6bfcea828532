"""Puts the figures of `pytest -m gpu` and `pytest -m bench` into the tables of docs/figures.md.

A table stands under a comment with its name. One that the JSON files lack stays as it is.
"""

import argparse
import json
import re
import string
from pathlib import Path
from typing import Any

PAGE = Path(__file__).resolve().parent.parent / "docs/figures.md"

Columns = dict[str, str]
"""For each heading, the format of its cells. `row` is the row's name."""

PROGRAM: Columns = {"Program": "`{row}`"}
KNOWN_ANSWERS = PROGRAM | {
    "Op": "`{opcode}`",
    "Kernel": "{kernel_us:.1f}",
    "True saving": "{saving_us:.1f}",
    "`self_us`": "{self_us:.1f} ± {error_us:.1f}",
    "Off by": "{off:.1%}",
    "Equal shares": "{equal_share_us:.1f}",
}
MISTAKES = PROGRAM | {
    "Step µs": "{written_us:,.0f}",
    "True gain": "{gain_us:,.0f}",
    "First finding": "`{kind}`",
    "Its saving": "{saving_us:,.0f}",
    "Its range": "{low_us:,.0f} to {high_us:,.0f}",
    "Names a line of the mistake": "{names_line}",
}
AGAINST_CUPTI = PROGRAM | {
    "Ops": "{ops}",
    "Median µs": "{median_us:.3f}",
    "Worst µs": "{worst_us:.2f}",
    "Within `error_us`": "{covered:.0%}",
    "Median `error_us`": "{error_us:.2f}",
    "Ops over 10 µs": "{long}",
    "Their median": "{long_median:.2%}",
    "Their p90": "{long_p90:.2%}",
}
AGAINST_PLAIN = AGAINST_CUPTI | {"Within it, overlap counted twice": "{with_overlap:.0%}"}


def added(way: str) -> str:
    return f"{{{way}:+.2%}} ± {{{way}_error:.2%}}"


TABLES: dict[str, Columns] = {
    "removed": KNOWN_ANSWERS,
    "repeated": KNOWN_ANSWERS,
    "reductions": KNOWN_ANSWERS,
    "traffic": PROGRAM
    | {
        "Bound": "{bound}",
        "Kernel": "{kernel_us:.1f}",
        "True saving": "{saving_us:.1f}",
        "Predicted": "{predicted_us:.1f} ± {error_us:.1f}",
        "Off by": "{off:.1%}",
    },
    "mistakes": MISTAKES,
    "held_out_mistakes": MISTAKES,
    "healthy": PROGRAM
    | {
        "Step µs": "{written_us:,.0f}",
        "First finding": "`{kind}`",
        "Largest promise": "{share:.1%}",
    },
    "mistake_targets": {"Target": "{row}", "Met": "{met} of {of}", "Needed": "{needed}"},
    "faults": {
        "Job": "`{job}`",
        "Mode": "`{mode}`",
        "Lines named": "{named} of 1",
        "Step µs": "{written_us:,.0f}",
        "True gain": "{gain_us:,.0f}",
        "The first finding's saving": "{saving_us:,.0f}",
        "Off by": "{off:.0%}",
    },
    "parts": {
        "Job": "`{row}`",
        "All parts, against the job's timer": "{whole:.2%}",
        "Period, against a plain run": "{period:.1%}",
        "Programs, against CUPTI": "{programs:.1%}",
        "Idle": "{idle:.1%}",
        "Idle in `trace` mode": "{traced_idle:.1%}",
    },
    "followed": {
        "Job": "`{row}`",
        "As written, µs": "{written_us:,.0f}",
        "Findings followed": "{edits}",
        "Then": "{followed_us:,.0f}",
        "Its fixed version": "{fixed_us:,.0f}",
        "Ratio": "{ratio:.2f}",
    },
    "sampler": {"The host runs": "{row}", "Added to a step of 30 ms": added("added")},
    "trace_mode": PROGRAM
    | {
        "Ops": "{ops}",
        "Only in `stamp` mode": "{missing}",
        "Median µs": "{median_us:.2f}",
        "Median share": "{relative:.1%}",
        "Of 0.3 µs or 3%": "{of_allowed:.2f}",
    },
    "memory": PROGRAM
    | {
        "XLA's figure": "{xla_mb:,.1f} MB",
        "The peak is off by": "{peak:.2%}",
        "The arrays are off by": "{off:.2%}",
    },
    "owners": PROGRAM
    | {
        "Ops": "{ops:.1%}",
        "Traffic": "{traffic:.1%}",
        "Launches": "{launch:.1%}",
        "Unexplained": "{unexplained:.1%}",
        "Not divided": "{undivided:.1%}",
        "With no owner": "{unowned:.1%}",
    },
    "unhidden": {
        "Op": "`{row}`",
        "Each of 256 more": "{true_us:.3f}",
        "`unhidden_us`": "{unhidden_us:.3f} ± {error_us:.3f}",
        "Off by": "{off:.0%}",
    },
    "add": {
        "Op": "`{row}`",
        "In one process": "{first_ns:.1f} ns",
        "In another": "{second_ns:.1f} ns",
        "The larger error": "{error:.0%}",
    },
    "exact_copies": PROGRAM
    | {
        "Fusions probed": "{probed}",
        "With a close copy": "{close}",
        "Their share of the probed time": "{close_share:.0%}",
        "Ops with a figure": "{ops}",
        "Above their error": "{above_error}",
    },
    "training_probes": PROGRAM | {"Ops compared": "{compared}", "Agreeing": "{agreeing:.1%}"},
    "probe_cost": PROGRAM
    | {
        "Plain trace and compile": "{plain_s:.1f} s",
        "All of `measure`, over that": "{time:.2f}",
        "XLA's peak": "{plain_gb:.1f} GB",
        "With probes, over that": "{memory:.3f}",
    },
    "random_numbers": {
        "Generator": "`{row}`",
        "Plain first call": "{plain_s:.2f} s",
        "The call that builds the probes, over that": "{probes:.1f}",
    },
    "kernel_times": AGAINST_CUPTI | {"Without fills": "{unfilled_p90:.2%}"},
    "held_out": AGAINST_CUPTI,
    "job_times": AGAINST_CUPTI,
    "plain_run": AGAINST_PLAIN,
    "job_plain_run": AGAINST_PLAIN,
    "overhead": PROGRAM
    | {
        "Plain µs": "{plain_us:,.0f}",
        "Every op": added("every_op"),
        "Target": "{target:.1%}",
        "`jax.profiler`": added("traced"),
        "Stamps in line": added("in_line"),
        "With the host waiting": added("waiting"),
        "One step in 20": added("sparse"),
        "Ten ops": added("ten_ops"),
    },
    "stamp_cost": PROGRAM
    | {
        "Ops in a step": "{ops:,.0f}",
        "Timed by side stamps": "{side:.0%}",
        "µs added for each": "{each_us:.2f}",
        "µs added in all": "{all_us:,.0f}",
        "`added_us`": "{added_us:,.0f}",
    },
    "coarse_timer": PROGRAM
    | {
        "Ops over 3 µs": "{long}",
        "The worst, of 5% or 0.2 µs": "{of_allowed:.2f}",
        "All ops": "{ops}",
        "Median µs": "{median_us:.3f}",
        "Within `error_us`": "{covered:.0%}",
        "Median `error_us`": "{error_us:.2f}",
    },
    "window": {
        "Call": "{row}",
        "Plain": "{plain_us:.0f} µs",
        "Before a window, over that": "{before:.2f}",
        "After it": "{after:.2f}",
    },
    "compile_time": PROGRAM
    | {
        "Plain, s": "{first_s:.2f}",
        "Added, s": "{added_s:.2f}",
        "Of a plain compile": "{of_first:.0%}",
        "Of one with the autotuner's results kept": "{of_again:.0%}",
    },
    "constants": {
        "Array": "{row}",
        "Plain": "{plain_s:.1f} s, {plain_gb:.1f} GB",
        "`stamp`, time": "{stamp_time:.2f}",
        "`stamp`, memory": "{stamp_memory:.2f}",
        "`probe`, time": "{probe_time:.2f}",
        "`probe`, memory": "{probe_memory:.2f}",
    },
    "long_calls": {
        "The loop runs": "{row}",
        "Peak after the first call": "{peaks_mb[0]:.0f} MB",
        "After the fourth": "{peaks_mb[3]:.0f} MB",
        "Ratio": "{growth:.3f}",
    },
    "results": PROGRAM
    | {
        "Another plain run": "{plain:.2g}",
        "`stamp`": "{stamp:.2g}",
        "A job's stamps": "{job:.2g}",
        "`probe`": "{probe:.2g}",
        "`split`": "{split:.2g}",
        "Inputs moved by one rounding step": "{moved:.2g}",
        "Fused ops timed alone": "{alone} of {fused}",
    },
    "flax": {
        "Loss": "{first:.2f} to {last:.2f}",
        "Between plain runs": "{plain:.1e}",
        "`stamp`": "{stamp:.1e}",
        "`probe`": "{probe:.1e}",
        "`probe`, steps 11 to 20": "{window:.1e}",
    },
    "replay": PROGRAM
    | {"Kernels": "{kernels}", "Too far off": "{far}", "Worst µs": "{worst_us:.2f}"},
    "import": PROGRAM | {"Ops": "{ops}", "With other kernels": "{wrong}"},
    "hip": {
        "Mode": "`{row}`",
        "Ops": "{ops}",
        "Median µs": "{median_us:.2f}",
        "Worst µs": "{worst_us:.2f}",
    },
    "import_speed": {
        "Trace": "`{row}`",
        "Growth of the time": "{time:.1f}",
        "Growth of the memory": "{memory:.1f}",
        "Ten million events take": "{seconds:.0f} s, {gb:.1f} GB",
    },
    "page": {
        "Program": "{row}",
        "Kernels": "{kernels:,}",
        "MB": "{mb:.0f}",
        "Opening": "{open:.2f}",
        "Its growth": "{growth:.1f}",
        "First kernel": "{kernel:.2f}",
        "Fused ops": "{ops:.2f}",
        "Sorting them": "{sort:.2f}",
        "First search": "{search:.2f}",
        "Scopes": "{scopes:.2f}",
        "Roofline": "{roofline:.2f}",
    },
    "rewriter": {
        "First call": "{first:.1f}",
        "Third call": "{third:.1f}",
        "With descriptions": "{described:.1f}",
        "Whole command": "{command:.1f}",
        "Growth, first call": "{first_growth:.1f}",
        "Growth, third call": "{third_growth:.1f}",
        "Growth, command": "{command_growth:.1f}",
        "Memory, small": "{small_memory:.1f}",
        "Memory, large": "{large_memory:.1f}",
    },
}


def cell(form: str, values: dict[str, Any]) -> str:
    """Empty if it was not measured, and bold if it misses its target."""
    fields = [field.partition("[")[0] for _, field, _, _ in string.Formatter().parse(form) if field]
    if any(values.get(field) is None for field in fields):
        return ""
    text = form.format(**values)
    return f"**{text}**" if set(fields) & set(values["missed"]) else text


def table(name: str, rows: dict[str, dict[str, Any]], machine: dict[str, str]) -> str:
    columns = TABLES[name]
    body = [
        [cell(form, rows[row] | {"row": row}) for form in columns.values()] for row in sorted(rows)
    ]
    lines = [f"| {' | '.join(cells)} |" for cells in (list(columns), ["---"] * len(columns), *body)]
    return "\n".join([*lines, "", "*{device}, JAX {jax}, hloprof {build}*".format(**machine), ""])


def updated(page: str, run: dict[str, Any]) -> str:
    for name, rows in run["tables"].items():
        place = re.search(rf"^<!-- {name} -->\n((?:\|.*\n)*(?:\n\*.*\*\n)?)", page, re.MULTILINE)
        if not place:
            raise SystemExit(f"error: the page has no line `<!-- {name} -->`")
        page = page[: place.start(1)] + table(name, rows, run["machine"]) + page[place.end(1) :]
    return page


def joined(runs: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """One run for each machine and build, so that tests which ran apart fill one table."""
    found: dict[str, dict[str, Any]] = {}
    for run in runs:
        whole = found.setdefault(str(run["machine"]), {"machine": run["machine"], "tables": {}})
        for name, rows in run["tables"].items():
            whole["tables"].setdefault(name, {}).update(rows)
    return list(found.values())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", nargs="+", type=Path, help="such as target/figures/gpu.json")
    page = PAGE.read_text()
    for run in joined([json.loads(path.read_text()) for path in parser.parse_args().runs]):
        page = updated(page, run)
    PAGE.write_text(page)

"""Sets the findings against what fixing a program's mistake really saves."""

import math
from pathlib import Path

import pytest

from common import SAMPLES
from gpu.figures import AtLeast, AtMost
from gpu.record.mistakes import GPT2_ATTENTION, stem
from gpu.recordings import Recording, each
from mistakes import HEALTHY, HELD_OUT, MISTAKES

pytestmark = pytest.mark.bench
FAULTY = tuple(Recording("mistakes", name) for name in MISTAKES + HELD_OUT)
SOUND = tuple(Recording("mistakes", name) for name in HEALTHY)
GPT2 = Recording("mistakes", "gpt2_train")
MOST_PROMISED = 0.1


def together(runs):
    return pytest.mark.parametrize("runs", [runs], ids=["all"])


def findings(run):
    """Of the step itself. The recorder's loop, which waits for each, is not the program's."""
    return [it for it in run.profile(stem(run.name)).rows(by="finding") if it["ops"]]


def lines_of_the_mistake(name):
    if name == "gpt2_train":
        return {f"workloads.py:{number}" for number in GPT2_ATTENTION}
    lines = (SAMPLES / "mistakes" / f"{name}.py").read_text().splitlines()
    return {f"{name}.py:{at}" for at, line in enumerate(lines, 1) if line.endswith("# mistake")}


def outcome(run):
    """The truth, and what the first finding says."""
    truth, first = run.found(), next(iter(findings(run)), {})
    named = {Path(source).name for source in first.get("sources") or ()}
    return {
        "written_us": truth["written_us"],
        "gain_us": truth["written_us"] - truth["fixed_us"],
        "kind": first.get("kind"),
        "saving_us": first.get("saving_us") or 0,
        "low_us": first.get("saving_low_us") or 0,
        "high_us": first.get("saving_high_us") or 0,
        "names_line": "yes" if named & lines_of_the_mistake(run.name) else "no",
    }


def is_within(it, share):
    return abs(it["saving_us"] - it["gain_us"]) <= share * it["gain_us"]


def largest_promise(run):
    """As a share of the step."""
    savings_us = [finding["saving_us"] or 0 for finding in findings(run)]
    return max(savings_us, default=0) / run.found()["written_us"]


def count(figures, target, results, needed):
    cells = {"met": AtLeast(sum(results), needed), "of": len(results), "needed": needed}
    figures("mistake_targets", target, **cells)


@each("run", [*FAULTY, GPT2])
def test_a_fix_saves_enough_to_judge_a_finding_by(run, figures):
    it = outcome(run)
    figures("held_out_mistakes" if run.name in HELD_OUT else "mistakes", run.name, **it)
    assert it["gain_us"] > 0.05 * it["written_us"]


@each("run", SOUND)
def test_a_healthy_program_is_promised_little(run, figures):
    it, share = outcome(run), AtMost(largest_promise(run), MOST_PROMISED)
    figures("healthy", run.name, written_us=it["written_us"], kind=it["kind"], share=share)


@together(FAULTY)
def test_the_first_finding_names_the_mistake(runs, figures):
    results = [outcome(run)["names_line"] == "yes" for run in runs]
    count(figures, "The first finding names a line of the mistake", results, len(runs) - 1)


@together(FAULTY)
def test_its_saving_is_near_the_true_gain(runs, figures):
    results = [is_within(outcome(run), 0.3) for run in runs]
    needed = math.ceil(len(runs) * 3 / 4)
    count(figures, "Its saving is within 30% of the true gain", results, needed)


@together(FAULTY)
def test_its_range_holds_the_true_gain(runs, figures):
    results = [it["low_us"] <= it["gain_us"] <= it["high_us"] for it in map(outcome, runs)]
    count(figures, "Its range holds the true gain", results, math.ceil(len(runs) * 9 / 10))


@together(SOUND)
def test_no_healthy_program_is_promised_much(runs, figures):
    results = [largest_promise(run) <= MOST_PROMISED for run in runs]
    count(figures, "With no mistake, no finding promises over 10%", results, len(runs))


@each("run", [GPT2])
def test_attention_comes_first_with_its_true_gain(run, figures):
    it = outcome(run)
    is_met = it["kind"] == "attention" and is_within(it, 0.2)
    count(figures, "`gpt2_train`: attention is first, within 20% of the true gain", [is_met], 1)


@each("run", [GPT2])
def test_the_fill_of_the_loss_is_named(run, figures):
    is_met = any(finding["kind"] == "fill" for finding in findings(run))
    count(figures, "`gpt2_train`: the loss's fill is named", [is_met], 1)

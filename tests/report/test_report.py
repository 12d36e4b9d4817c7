"""The summary, the figures and the page say what the record says."""

import re
from dataclasses import replace
from html.parser import HTMLParser
from xml.etree import ElementTree

import numpy as np
import pytest

import feat
from feat.estimators.leg import analyze_leg
from feat.estimators.result import from_legs
from feat.report import figures
from feat.report.page import render
from feat.report.summary import summary
from workflows.benchmarks import synthetic

MARKUP = '<script>alert("x")</script>&amp;'


def result(names=("a", "b"), count=500, sd=1.0, **fields):
    rng, family = np.random.default_rng(0), synthetic.heavy_tailed(sd)
    legs = [
        analyze_leg(family.draw(count, rng) + k, family.draw(count, rng, reverse=True) - k, start="reference", end=name)
        for k, name in enumerate(names)
    ]
    return replace(from_legs(names, legs, method="transport", absolute=True, kT_kj_mol=2.494), **fields)


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.attributes, self.text = [], set(), ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.attributes |= {name for name, _ in attributes}

    def handle_data(self, data):
        self.text += data


def test_summary_converts_units_and_names_the_lower_state():
    text = summary(result(delta_f=-4.733, error=0.024, comparison="stability", metrics={"map_overlap": {"b": 0.29}}))
    for phrase in ("-4.733 ± 0.024 kT", "-11.804 ± 0.060 kJ/mol", "-2.821 ± 0.014 kcal/mol", "(map alone 0.29)"):
        assert phrase in text
    assert "b is lower in free energy than a" in text
    assert "lower" not in summary(result(delta_f=0.1, error=0.2, comparison="stability"))


@pytest.mark.parametrize("comparison", ["temperatures", "composition"])
def test_states_that_cannot_be_ranked_are_given_in_kt_only(comparison):
    unranked = result(comparison=comparison)
    for text in (summary(unranked), Page(render(unranked, title="t")).text):
        assert comparison in text and "kT only" in text and "kJ/mol" not in text and "lower" not in text


def test_summary_lists_states_and_a_missed_target():
    text = summary(result(("a", "b", "c"), target_error=0.001, target_reached=False))
    assert re.search(r"^b +[01]\.\d+ ± .*reliable$", text, re.M) and "0.001 kT was not reached" in text


def test_an_unreliable_result_shows_no_value():
    failed = result(sd=20)
    for text in (summary(failed, estimators=True), Page(render(failed, title="t")).text):
        assert "no trustworthy estimate" in text and "do not overlap" in text and not re.search(r"\d ± \d", text)


def test_page_is_self_contained_and_names_stay_text():
    angles = np.random.default_rng(1).uniform(0, 360, 100)
    torsions = {MARKUP: {f"phi:{MARKUP}": angles, f"psi:{MARKUP}": angles, "phi:other": angles}}
    hostile = result((MARKUP, "b"), method=MARKUP, reasons=[MARKUP], notes=[MARKUP])
    html = render(hostile, title=MARKUP, training={MARKUP: [3, np.nan, 1]}, torsions=torsions)
    page = Page(html)
    assert "script" not in page.tags and not page.attributes & {"src", "href"} and "url(" not in html
    assert f"Ramachandran: {MARKUP}" in page.text and f"Δf({MARKUP} → b)" in page.text
    assert page.tags.count("svg") == 2 * 3 + 1 + 1 + 3 and page.tags.index("header") < page.tags.index("svg")


def test_page_does_not_grow_with_the_works_and_needs_none():
    large = result(count=100_000)
    assert len(render(large, title="t")) < 40_000
    stored = Page(render(feat.Result.from_dict(large.to_dict()), title="t"))
    assert "svg" not in stored.tags and "100,000" in stored.text


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("forward", [[3.0] * 100, [np.inf] * 5, [1.0], [1e23, 2, 3, 4], [1e15] * 60])
@pytest.mark.parametrize("reverse", [[-3.0] * 100, [np.inf], None])
def test_degenerate_works_still_draw(forward, reverse):
    for figure in figures.leg_figures(analyze_leg(forward, reverse)):
        paths = [element.get("d", "") for element in ElementTree.fromstring(figure.svg)]
        assert any(paths) and not re.search("nan|inf", "".join(paths))


def corners(path):
    return np.array(re.findall(r"([\d.]+),([\d.]+)", path.get("d")), dtype=float)


def test_crooks_plot_points_lie_on_the_line(tmp_path):
    figures.crooks_plot(result(count=200_000).legs[0]).save(tmp_path / "crooks.svg")
    shapes = ElementTree.parse(tmp_path / "crooks.svg").getroot()
    dots, line = (corners(shapes.find(f"*[@{key}]")) for key in ("stroke-linecap", "stroke-dasharray"))
    assert len(dots) > 10 and np.median(abs(dots[:, 1] - np.interp(dots[:, 0], *line.T))) < 1  # pixels


def test_ramachandran_puts_phi_across_and_psi_up():
    shapes = ElementTree.fromstring(figures.ramachandran([270], [90]).svg)
    (x, y), ticks = corners(shapes.find("*[@shape-rendering]"))[0], list(shapes)
    assert x == pytest.approx(float(next(t.get("x") for t in ticks if t.text == "-90")), abs=5)
    assert y == pytest.approx(float(next(t.get("y") for t in ticks if t.text == "90" and t.get("dy"))), abs=5)

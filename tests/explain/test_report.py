import csv
import html
import io
import json
import os
import re
import shlex
import shutil
import subprocess
from pathlib import Path

import matplotlib
import pytest
from helpers import small_budgets

import formulasmith
from formulasmith import Bandit
from formulasmith.api.subjects import subject
from formulasmith.explain.figures import index_map
from formulasmith.explain.page import repeating_command

MARKUP = '=1+1 <script>document.title="run"</script> $\\input{x} & 50%_'


@pytest.fixture(scope="module")
@small_budgets()
def marked_up(tmp_path_factory):
    task = Bandit(name=MARKUP, horizon=30)
    return formulasmith.discover(
        task,
        generations=8,
        nesting={"log": 1},
        forbid="exp,std",
        out=tmp_path_factory.mktemp("run"),
        progress=False,
    )


def test_markup_stays_text_in_csv_and_latex(marked_up):
    formulasmith.show(marked_up, out="table.csv")
    formulasmith.show(marked_up, out="table.tex")
    with open("table.csv", newline="") as file:
        first = next(csv.DictReader(file))
    assert (first["problem"], float(first["value"])) == ("'" + MARKUP, marked_up.formulas[0].value)
    latex = Path("table.tex").read_text()
    assert r"\$\textbackslash{}input\{x\} \& 50\%\_" in latex and r"$\bar{r}$" in latex
    assert "<script>" not in marked_up._repr_html_() and "<math" in marked_up._repr_html_()


def test_the_reports_command_repeats_the_run(marked_up, cli):
    assert cli(*shlex.split(repeating_command(marked_up))[1:], "--out", "again").returncode == 0
    assert formulasmith.show("again").report == marked_up.report


MEASURE = """<script>onload = () => {
  const frame = document.querySelector("iframe"), page = frame.contentDocument, found = {};
  for (const width of [1280, 360]) {
    frame.style.width = width + "px";
    found[width] = page.documentElement.scrollWidth - page.documentElement.clientWidth;
  }
  const pictures = [...page.images].map(image => image.naturalWidth > 0);
  const typeset = getComputedStyle(page.querySelector(".formula math")).display.includes("math");
  const heading = page.querySelector("h1").textContent, scripts = page.scripts.length;
  document.body.textContent = JSON.stringify({found, pictures, typeset, heading, scripts});
}</script><iframe src="report.html"></iframe>"""


@pytest.mark.skipif(not (shutil.which("chromium") or os.environ.get("CI")), reason="needs chromium on PATH")
def test_the_report_in_a_browser(marked_up, tmp_path):
    assert not re.search(r"(src|href)=\"(?!data:|#)", formulasmith.report(marked_up).read_text())
    Path("measure.html").write_text(MEASURE)
    flags = (
        "--headless --disable-gpu --disable-quic --no-first-run "
        "--disable-background-networking --disable-component-update --disable-sync"
    )
    flags += " --allow-file-access-from-files --dump-dom" + " --no-sandbox" * (
        hasattr(os, "geteuid") and os.geteuid() == 0
    )
    command = [
        "chromium",
        *flags.split(),
        f"--user-data-dir={tmp_path / 'profile'}",
        (tmp_path / "measure.html").as_uri(),
    ]
    dom = subprocess.run(command, capture_output=True, text=True).stdout
    seen = json.loads(
        re.search(r"<body>(.*)</body>", dom)[1]
        .replace("&lt;", "<")
        .replace("&gt;", ">")
        .replace("&amp;", "&")
    )
    assert seen == {
        "found": {"1280": 0, "360": 0},
        "pictures": [True] * 6,
        "typeset": True,
        "heading": MARKUP,
        "scripts": 0,
    }


@pytest.mark.parametrize(
    ("name", "formula", "pictures"),
    [
        ("function-search", "mean + 2/n", 4),
        ("chain", "Q_opt(50) + 1/(n + 1)", 4),
    ],
)
def test_reports_on_other_tasks(name, formula, pictures):
    page = formulasmith.report(name, formula).read_text()
    assert page.count("<img") == pictures and "What each part is worth" in page and "class Policy" in page


def opening(page):
    """The words above the first table."""
    return html.unescape(re.sub(r"<[^>]+>", "", page[page.index("<body>") : page.index("<table>")]))


def test_it_opens_with_the_gain_and_the_warnings(bandit_run):
    row, best = bandit_run.recommended_row, bandit_run.baselines[0]
    words = opening(formulasmith.report(bandit_run).read_text("utf-8"))
    gap = row.value / best.value - 1
    assert "The recommended formula" in words and row.formula in words
    assert (
        f"{100 * abs(gap):.2g}% {'higher' if gap > 0 else 'lower'} regret than {best.formula}, the strongest"
        in words
    )
    assert "With a horizon of 1,000, it loses" in words and "abandon the best arm" in words


def test_the_map_shows_the_rates_of_the_problem():
    about = subject(
        "bernoulli", "mean + 0.1/n", None, {"prior": "beta(30, 970)", "arms": 4, "horizon": 20_000}
    )
    low, high = index_map(about).axes[0].get_ylim()
    assert 0 <= low < 0.02 and 0.04 < high < 0.08


def test_figures_ignore_usetex(monkeypatch):
    def refuse(*_):
        raise AssertionError("LaTeX was called.")

    monkeypatch.setattr("matplotlib.texmanager.TexManager.make_dvi", refuse)
    with matplotlib.rc_context({"text.usetex": True}):
        formulasmith.curves("bernoulli", "mean + 1/recent_n", episodes=16, out="curves.png")
        figure = index_map(subject("bernoulli", "mean + 1/n", None, {}))
        figure.savefig(drawn := io.BytesIO(), format="svg")
        assert matplotlib.rcParams["text.usetex"]
    assert Path("curves.png").read_bytes().startswith(b"\x89PNG") and b"<svg" in drawn.getvalue()


def test_a_curve_over_time_passes_through_the_score_at_the_horizon():
    task = formulasmith.problem("bernoulli", horizon=40)
    policies = [task.policy("gittins"), task.policy("mean + left/50/n")]
    _, steps, curves = task.explainer.over_time(policies, work=1.0)
    exact = [found.value for found in formulasmith.score(task, policies, exact=True)]
    assert curves[:, list(steps).index(40)] == pytest.approx(exact, rel=0.04)

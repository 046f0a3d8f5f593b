import csv
import json
import os
import re
import shlex
import shutil
import subprocess
from pathlib import Path

import networkx as nx
import pytest
from helpers import agrees

import formulasmith
from formulasmith import Bandit, inspect, parse, problem
from formulasmith.explain import behaviour, graphs
from formulasmith.explain.likeness import Comparisons
from formulasmith.explain.page import repeating_command

TASK = problem("bernoulli")
MARKUP = '=1+1 <script>document.title="run"</script> $\\input{x} & 50%_'


def test_inspecting_a_typed_formula():
    found = inspect("bernoulli", "mean + 1/(n + 0.5)")
    assert found.score.value == pytest.approx(1.920674, abs=1e-6)
    removals = {str(change.formula): change.difference.value for change in found.removals}
    assert removals["mean"] == pytest.approx(3.912567 - 1.920674, abs=1e-5)
    assert [change.what for change in found.constants] == ["1 → 0.8", "1 → 1.25", "0.5 → 0.4", "0.5 → 0.625"]
    assert found.against["greedy"].value == pytest.approx(1.920674 - 3.912567, abs=1e-6)
    for words in ("rises with mean", "falls with n", "tends to r̄", "can abandon the best arm"):
        assert words in str(found)


def test_what_is_left_without_a_part_keeps_its_sign():
    removals = {change.what: change for change in inspect("bernoulli", "1/(n + 0.5) - (1 - mean)").removals}
    assert removals["1/(n + 0.5)"].difference.value == pytest.approx(3.912567 - 1.920674, abs=1e-5)


@pytest.mark.parametrize(
    ("name", "text", "words"),
    [
        ("bernoulli", "exp(mean + 2/n)", "disguise: it ranks every probe as mean + c/n with c = 2 "),
        ("bernoulli", "log(total + 0.37) - log(n)", "as mean + c/n with c = 0.37 "),
        (
            "bernoulli",
            "3*mean + sqrt(18*log(t))/sqrt(n)",
            "ucb1, that is mean + sqrt(c*log(t)/n) with c = 2 ",
        ),
        ("bernoulli", "mean + std/n", "nearest known formula"),
        ("double-integrator", "discount", "as mindepth"),
    ],
)
def test_known_formulas_are_recognised(name, text, words):
    assert words in Comparisons(problem(name)).disguise(parse(text))[0]


def test_only_a_bonus_that_keeps_growing_never_abandons_an_arm():
    assert "does not seem" in TASK.explainer.findings(parse("mean + sqrt(2*log(t)/n)"))[0]
    assert "can abandon" in TASK.explainer.findings(parse("mean + 50/n"))[0]


def test_a_wrong_limit_from_sympy_is_not_repeated():
    lines = behaviour.limit_lines(parse("mean + log(t)/n"), TASK, ["n", "t"], [[parse("std")], []])
    assert "finite value" in lines[0] and "rises without bound" in lines[1]


def test_families():
    texts = ["mean + 1/n", "mean + 1.02/n", "mean + 1.04/n", "-n", "std/1000 - n", "mean/999 - n"]
    formulas, families = [parse(text) for text in texts], Comparisons(TASK).families
    assert families(list(zip(formulas, [24, 24.1, 24.2, 90, 90, 90], strict=True))) == [[0, 1, 2], [3, 4, 5]]
    assert families(list(zip(formulas[:3], [24, 24.1, 41], strict=True))) == [[0, 1], [2]]


def test_graphs(bandit_run):
    shared = graphs.expression_graph(parse("log(n) + mean/log(n)"))
    assert (len(shared), shared.in_degree(1)) == (5, 2)
    lineage = graphs.lineage_graph(bandit_run)
    (winner,) = [node for node, rank in lineage.nodes(data="rank") if rank == 1]
    assert winner[1] == bandit_run.formulas[0].formula
    assert min(generation for generation, _ in nx.ancestors(lineage, winner)) == 0


def test_stress_finds_where_a_formula_loses():
    found = formulasmith.stress("bernoulli", "mean + 0.3/n")
    ours = {outcome.scenario: outcome for outcome in found.outcomes if outcome.policy == "mean + 0.3/n"}
    assert len(ours) == 9
    assert agrees(
        ours["a horizon of 10"].score,
        formulasmith.score("bernoulli", "mean + 0.3/n", horizon=10, exact=True)[0].value,
    )
    assert any(line.startswith("With a horizon of 1,000, it loses") for line in found.verdicts)
    even = formulasmith.stress("bernoulli", "-n", episodes=4000).outcomes[0]
    assert (even.wrong_arm, even.worst_5_percent) == pytest.approx((0.5, 50 * (1 - 0.05**0.5)), rel=0.05)


@pytest.fixture(scope="module")
def marked_up(tmp_path_factory):
    task = Bandit(name=MARKUP, horizon=30)
    return formulasmith.discover(
        task,
        generations=20,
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
    assert r"\$\textbackslash{}input\{x\} \& 50\%\_" in latex and marked_up.best.latex in latex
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
    assert not re.search(r"(src|href)=\"(?!data:)", formulasmith.report(marked_up).read_text())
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
        ("double-integrator", "-abs(y + v)", 4),
        ("function-search", "mean + 2/n", 3),
        ("chain", "Q_opt(50) + 1/(n + 1)", 3),
    ],
)
@pytest.mark.usefixtures("brief")
def test_reports_on_other_tasks(name, formula, pictures):
    page = formulasmith.report(name, formula).read_text()
    assert page.count("<img") == pictures and "What each part is worth" in page and "class Policy" in page


def test_init_writes_problems_that_load():
    assert (
        "4 Bernoulli arms, means uniform(0.02, 0.05), 14 periods of 500"
        in problem(formulasmith.init()).describe()
    )
    assert "300 past experiments" in problem(formulasmith.init("shop/problem.toml", example=True)).describe()
    with pytest.raises(formulasmith.FormulasmithError, match="already exists"):
        formulasmith.init()

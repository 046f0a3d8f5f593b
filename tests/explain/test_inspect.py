import networkx as nx
import pytest

from formulasmith import inspect, parse, problem
from formulasmith.explain import behaviour, graphs
from formulasmith.explain.likeness import Likeness
from formulasmith.explain.lineage import lineage_graph

TASK = problem("bernoulli")


@pytest.mark.full_budgets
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
        ("bernoulli", "exp(mean + 2/n)", "disguise: it ranks all sample states as mean + c/n with c = 2 "),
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
    assert words in Likeness(problem(name)).disguise(parse(text))[0]


def test_only_a_bonus_that_keeps_growing_never_abandons_an_arm():
    assert not TASK.explainer.warnings(parse("mean + sqrt(2*log(t)/n)"))
    assert "can abandon" in TASK.explainer.warnings(parse("mean + 50/n"))[0]


def test_a_wrong_limit_from_sympy_is_not_repeated():
    lines = behaviour.limit_lines(parse("mean + log(t)/n"), TASK, ["n", "t"], [[parse("std")], []])
    assert "finite value" in lines[0] and "rises without bound" in lines[1]


def test_families():
    texts = ["mean + 1/n", "mean + 1.02/n", "mean + 1.04/n", "-n", "std/1000 - n", "mean/999 - n"]
    formulas, families = [parse(text) for text in texts], Likeness(TASK).families
    assert families(list(zip(formulas, [24, 24.1, 24.2, 90, 90, 90], strict=True))) == [[0, 1, 2], [3, 4, 5]]
    assert families(list(zip(formulas[:3], [24, 24.1, 41], strict=True))) == [[0, 1], [2]]


def test_graphs(bandit_run):
    shared = graphs.expression_graph(parse("log(n) + mean/log(n)"))
    assert (len(shared), shared.in_degree(1)) == (5, 2)
    lineage = lineage_graph(bandit_run)
    (winner,) = [node for node, rank in lineage.nodes(data="rank") if rank == 1]
    assert winner[1] == bandit_run.formulas[0].formula
    assert min(generation for generation, _ in nx.ancestors(lineage, winner)) == 0

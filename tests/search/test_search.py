import itertools
import re
from pathlib import Path

import numpy as np
import pytest
from helpers import agrees

import formulasmith
from formulasmith import FormulasmithError, parse, score, tune
from formulasmith.evaluate.core.outcomes import Outcomes
from formulasmith.evaluate.core.scorer import Scorer
from formulasmith.search.baselines import ranked_baselines, too_slow


def discover(problem="bernoulli", generations=12, **options):
    return formulasmith.discover(problem, generations=generations, progress=False, **options)


def found(run):
    return [run.formula(rank) for rank in range(1, len(run.formulas) + 1)]


def test_a_short_search_beats_the_textbook(bandit_run):
    assert score("bernoulli", bandit_run.best, exact=True)[0].value < 1.87
    textbook = next(result for result in bandit_run.baselines if result.formula != "gittins")
    assert bandit_run.formulas[0].value < textbook.low
    assert parse("mean + 1/n").shape in [formula.shape for formula in found(bandit_run)]


def test_the_table_is_a_front_with_honest_figures(bandit_run):
    for larger, smaller in itertools.pairwise(bandit_run.formulas):
        assert larger.size > smaller.size and larger.validation < smaller.validation
    exact = score("bernoulli", found(bandit_run), exact=True)
    assert all(agrees(result, truth.value) for result, truth in zip(bandit_run.formulas, exact, strict=True))
    assert bandit_run.formulas[0].tied and not bandit_run.formulas[-1].tied


def test_the_recommended_formula_is_the_smallest_that_keeps_nearly_all_of_the_lead(bandit_run):
    run, (marked,) = bandit_run, [row for row in bandit_run.as_json() if row["recommended"]]
    best, *_ = regrets = [result.value for result in score("bernoulli", found(run), exact=True)]
    lead = score("bernoulli", "moss(c=0.11)", exact=True)[0].value - best
    assert regrets[marked["rank"] - 1] - best < 0.1 * lead < 2 * (regrets[marked["rank"]] - best)
    assert run.recommended == run.formula(marked["rank"]) and run.recommended.size < run.best.size
    assert re.findall(r"^ *\* =?(\d+) ", str(run), re.MULTILINE) == [str(marked["rank"])]
    assert formulasmith.export(run) == formulasmith.export(run, rank=marked["rank"])


def test_a_clearly_better_baseline_is_recommended_and_exported():
    run = discover(generations=1, max_size=3, variables="n,t", horizon=2000, prior="beta(4, 200)", batch=200)
    assert run.recommended_row.is_baseline and not any(row["recommended"] for row in run.as_json())
    assert str(run.recommended) == run.baselines[0].formula and "Recommended: the baseline" in str(run)
    assert (
        formulasmith.export(run).split("\n\n", 1)[1]
        == formulasmith.export(run, run.recommended).split("\n\n", 1)[1]
    )
    assert run.as_json()[0]["recommended_baseline"] == str(run.recommended)
    assert "a looser --max-size or --variables" in str(run)
    explained = formulasmith.inspect(run)
    assert "recommends the baseline" in str(explained)
    assert not any(gap.value == gap.stderr == 0 for gap in explained.against.values())
    assert f": {run.baselines[0].formula}\n" in formulasmith.export(run) or run.baselines[0].size
    assert score(run, run.recommended, episodes=16)[0].formula == run.baselines[0].formula


@pytest.mark.parametrize("problem", ["bernoulli", "chain"])
def test_the_first_generation_is_no_worse_than_a_tuned_formula_baseline(problem):
    run = discover(problem, generations=1, horizon=40, **({"prior": "flat"} if problem == "chain" else {}))
    textbook = next(result for result in run.baselines if result.size and result.size <= 20)
    gap = score(run.problem, textbook.formula, run.best, episodes=4000)[1].difference.times(
        run.problem.objective.sign
    )
    assert gap.value <= 2 * gap.stderr + 1e-9


def test_a_time_that_cannot_be_kept_is_refused_and_a_short_one_is_named(monkeypatch, capsys):
    monkeypatch.setattr("formulasmith.api.discovery.slowness", lambda task: 2.0)
    with pytest.raises(FormulasmithError, match=r"too large to search in 5 s. It needs --time \d+ or more"):
        formulasmith.discover("random-mdp", states=300, time=5, workers=2, out="run")
    assert not Path("run").exists()
    formulasmith.discover("bernoulli", horizon=20, time=0.2, progress=False)
    assert re.search(r"0.2 s is too short.*--time \d+ would try", capsys.readouterr().err)


def test_baselines_are_tuned(bandit_run):
    ucb1 = next(result for result in bandit_run.baselines if result.formula.startswith("ucb1("))
    assert score("bernoulli", ucb1.formula, exact=True)[0].value < 2.07


def test_a_baseline_too_slow_for_the_budget_can_still_rank_first():
    task = formulasmith.problem("bernoulli", arms=5, horizon=20_000, prior="beta(4, 200)")
    with Scorer(task) as scorer:
        assert too_slow(scorer, task.policy("thompson"), 1e-3 / 8)
        ranked = ranked_baselines(scorer, 0, 1e-3, tuned=False)
    board = score(task, list(map(str, ranked)), episodes=500)
    assert sorted(map(str, ranked)) == sorted(task.compared_baselines)
    assert board[0].value == min(found.value for found in board) and too_slow(scorer, ranked[0], 1e-3 / 8)


def test_long_episodes_are_shared_out_in_whole_lanes(monkeypatch):
    lengths = []

    def play(task, policies, episodes, *_):
        lengths.append(episodes.length)
        return Outcomes.blank(len(policies), episodes.length)

    monkeypatch.setattr(formulasmith.Bandit, "play", play)
    score("bernoulli", "thompson", horizon=10_000_000, arms=20, episodes=64, workers=8)
    assert lengths == [16] * 4


def test_it_says_when_nothing_beat_the_baselines():
    # With one pull after the opening round, `mean` is the best policy, and so is the baseline `greedy`.
    assert "Nothing beat the best baseline" in str(discover(max_size=1, generations=1, horizon=3))


def test_exhaustive_search_finds_the_best_of_its_grammar():
    grammar = {"variables": "mean,n", "operators": "+,-,*,/", "constants": "1,2"}
    run = discover(method="exhaustive", max_size=5, horizon=30, **grammar)
    leaves = ["mean", "n", "1", "2"]
    shapes = ("({} {} {}) {} {}", "{} {} ({} {} {})")
    texts = [
        shape.format(*parts)
        for shape in shapes
        for parts in itertools.product(leaves, "+-*/", leaves, "+-*/", leaves)
    ]
    task = run.problem
    scores = task.exact.outcomes([task.policy(text) for text in texts], "double")
    assert run.formulas[0].validation == pytest.approx(scores.values[scores.finite].min())
    assert "Complete up to size 5" in str(run)


def test_steering():
    run = discover(
        template="mean + 0.123456*?",
        require="t",
        forbid="left,log",
        nesting={"sqrt": 1},
        max_size=11,
        rising="mean",
        horizon=30,
    )
    for formula in found(run):
        assert str(formula).startswith("mean + 0.123456*") and formula.size <= 11
        assert "t" in formula.variables and "left" not in formula.variables and "log" not in str(formula)
        mean = np.arange(6) / 5
        index = formula.lambdify(["mean", "std", "total", "n", "t"])(
            mean, np.sqrt(mean - mean**2), 5 * mean, 5, 20
        )
        assert (np.diff(index) > -1e-9).all()


def test_an_operator_of_ones_own_is_used_and_stored():
    run = discover(
        define="bonus(x) = 1/(x + 0.5)", operators="+", variables="mean,n", constants=[], max_size=4
    )
    assert formulasmith.show(run.path).best == parse("mean + bonus(n); bonus(x) = 1/(x + 0.5)")
    assert run.formulas[0].validation == pytest.approx(1.920674, abs=1e-6)


def test_a_start_is_never_lost():
    start = "(total + 1)/(n + 2) + sqrt(0.01*left/n)"
    assert (
        discover(start=start, generations=1).formulas[0].validation
        <= score("bernoulli", start, exact=True)[0].value + 1e-3
    )
    with pytest.raises(FormulasmithError, match="undefined or infinite"):
        discover(start="log(mean)")


def test_a_size_penalty_picks_a_smaller_formula():
    assert 3 <= discover(size_penalty=0.2).best.size <= 5


def test_risk_aversion_gives_a_better_tail(bandit_run):
    careful = discover(criterion="cvar(0.99)", generations=25).best
    assert score("bernoulli", bandit_run.best, careful, criterion="cvar(0.99)")[1].difference.high < 0


def test_several_horizons_at_once(bandit_run):
    run = discover(horizons=[10, 400], generations=25)
    board = score(run.problem, run.best, "mean + 0.8/n", "thompson")
    assert board[0].value < min(board[1].value, board[2].value)
    assert formulasmith.show(run.path).problem == run.problem


def test_past_tests_give_a_formula_that_beats_thompson(tests_csv):
    run = discover(tests_csv, horizon=1500, generations=10)
    assert score(tests_csv, "thompson", run.best, horizon=1500, split="test")[1].difference.high < 0


@pytest.mark.parametrize("method", ["cma", "eda", "gp"])
def test_tuning_reaches_the_best_constant(method):
    grid = score("bernoulli", [f"mean + {c}/n" for c in np.arange(0.3, 2, 0.02)], horizon=50, exact=True)
    tuned = tune("bernoulli", "mean + c/n", horizon=50, method=method, iterations=12, progress=False)[0]
    assert tuned.formula == f"mean + {tuned.parameters['c']:g}/n"
    assert score("bernoulli", tuned.formula, horizon=50, exact=True)[0].value < 1.003 * min(
        result.value for result in grid
    )


def test_tuning_a_baseline_and_a_polynomial():
    tuned = tune("bernoulli", "epsilon-greedy(mean + c/n)", effort=0.5, progress=False)[0]
    assert tuned.parameters["epsilon"] < 0.02 and agrees(
        score("bernoulli", tuned.formula)[0], tuned.value, tuned.stderr
    )
    power = tune("bernoulli", "power-2", horizon=10, iterations=60, progress=False)[0]
    assert score("bernoulli", power.formula, horizon=10, exact=True)[0].value < 0.72 * 1.03


def test_tuning_keeps_to_the_effort_on_dear_episodes(monkeypatch):
    spent = []
    monkeypatch.setattr(Scorer, "__exit__", lambda scorer, *_: spent.append(scorer.work))
    tune("bernoulli", "ucb1", arms=20, horizon=30_000, effort=0.2, episodes=2, progress=False)
    assert 0.1 < spent[0] < 0.6


@pytest.mark.parametrize(
    ("text", "cause"), [("mena + c/n", "Did you mean 'mean'"), ("mean + 2/n", "nothing to tune")]
)
def test_tuning_refuses(text, cause):
    with pytest.raises(FormulasmithError, match=cause):
        tune("bernoulli", text)

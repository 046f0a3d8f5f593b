"""The figures of a table agree with each other, and their errors are honest."""

from pathlib import Path

import numpy as np
import pytest
from helpers import EXAMPLES, agrees, imported
from scipy import stats

import formulasmith
from formulasmith import Bandit, FormulasmithError, problem, score
from formulasmith.evaluate.core.episodes import Episodes
from formulasmith.evaluate.core.results import Comparison
from formulasmith.evaluate.core.scorer import Scorer
from formulasmith.evaluate.core.statistics import estimate

INVENTORY = EXAMPLES / "inventory.py"


def test_a_table_is_exact_where_it_can_be(bandit_run):
    plain = [found for found in (*bandit_run.formulas, *bandit_run.baselines) if found.size]
    exact = score("bernoulli", [found.formula for found in plain], exact=True)
    assert [(found.value, found.stderr) for found in plain] == [(found.value, 0) for found in exact]
    assert min(found.value for found in plain) >= bandit_run.report.best_possible


def test_a_baseline_on_few_episodes_has_an_honest_interval():
    task, covered = problem("bernoulli", horizon=20), []
    first, second = task.policy("ucb1(0.5)"), task.policy("ucb1")
    truths = score(task, "ucb1(0.5)", "ucb1", exact=True)[1]
    with Scorer(task) as scorer:
        for seed in range(300):
            comparison = Comparison(scorer, Episodes(seed, "test", 0, 2000))
            (reference,) = comparison.measure([first], exact=False)
            found = comparison.result(comparison.briefly(second, 200, reference), reference)
            gap = found.difference
            assert found.value - comparison.value(reference).value == pytest.approx(gap.value)
            covered.append(
                [found.low < truths.value < found.high, gap.low < truths.difference.value < gap.high]
            )
    assert np.mean(covered, axis=0) == pytest.approx([0.95, 0.95], abs=0.035)


def test_a_tail_needs_episodes_in_it():
    with pytest.raises(FormulasmithError, match="at least 100 episodes"):
        score("bernoulli", "mean", criterion="cvar(0.95)", episodes=10)


def test_a_sample_is_never_said_to_involve_no_chance():
    flat = score("bernoulli", "mean", prior="fixed(0, 1)", episodes=10)
    assert flat[0].stderr == 0 and "no chance" not in str(flat) and "did not vary" in str(flat)
    held_out, every = (score(INVENTORY, "mindepth", split=split) for split in ("test", "all"))
    starts = problem(INVENTORY).listed_starts("test")
    each = [score(INVENTORY, "mindepth", initial=start.tolist())[0].value for start in starts]
    assert (held_out[0].low, held_out[0].high) == pytest.approx(
        stats.ttest_1samp(each, 0).confidence_interval()
    )
    assert "no chance" not in str(held_out) and "no chance" in str(every)


def log_of(name, count, seed):
    """Its even split loses 50 times the gap in each experiment, without any chance."""
    clicks = np.random.default_rng(seed).integers(100, 900, (count, 2))
    rows = [f"e{e},{arm},1000,{clicks[e, arm]}" for e in range(count) for arm in (0, 1)]
    Path(name).write_text("experiment,variant,impressions,clicks\n" + "\n".join(rows))
    return 50 * np.ptp(clicks, axis=1) / 1000


@pytest.mark.parametrize("count", [5, 39, 40])
def test_replays_of_an_experiment_count_once(count):
    regrets = log_of("a.csv", count, 0)
    found = score("a.csv", "even-split", horizon=100, shrink=False)[0]
    assert (found.value, found.stderr) == pytest.approx((regrets.mean(), stats.sem(regrets)))


def test_replays_count_once_in_each_part_of_a_mixture():
    regrets = log_of("a.csv", 23, 0), log_of("b.csv", 50, 1)
    task = problem(["a.csv", "b.csv"], horizon=100, shrink=False)
    errors = [stats.sem(each) / scale / 2 for each, scale in zip(regrets, task.scales, strict=True)]
    assert score(task, "even-split", episodes=23 * 50 * 4)[0].stderr == pytest.approx(
        np.hypot(*errors), rel=0.03
    )


def test_training_episodes_that_share_their_arms_count_once():
    found = [
        score("bernoulli", "-n", arms="2-30", horizon=60, split="train", episodes=512, seed=seed)[0]
        for seed in range(100)
    ]
    spread = np.std([result.value for result in found])
    assert np.mean([result.stderr for result in found]) == pytest.approx(spread, rel=0.2)


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("bernoulli", {"arms": 1000, "horizon": 2000}),
        ("bernoulli", {"arms": 100, "horizon": 1000}),
        ("bernoulli", {"arms": 10, "horizon": 1000, "prior": "uniform(0.02, 0.05)"}),
        ("gaussian", {"arms": 50, "horizon": 500}),
        ("FrozenLake-v1", {"on_terminal": "stop", "horizon": 100}),
    ],
)
def test_variance_reduction_is_never_worse_than_none(name, settings):
    task = problem(name, **settings)
    policies = [task.policy(text) for text in ("mean + 1/(n + 1)", "-n")]
    plain, reduced = (
        task.play(policies, Episodes(0, "all", 0, 640), "double", on).values for on in (False, True)
    )
    assert (reduced.std(axis=1) <= 1.01 * plain.std(axis=1)).all()
    assert all(agrees(estimate(gaps), 0) for gaps in plain - reduced)


@pytest.mark.parametrize("settings", [{}, {"batch": 5}])
@pytest.mark.parametrize(("centre", "precision"), [(100, "single"), (10_000, "single"), (1e8, "double")])
def test_std_does_not_depend_on_where_the_means_lie(centre, precision, settings):
    near, far = (
        score(
            "gaussian",
            "mean + 2*std/sqrt(n)",
            prior=f"normal({at}, 1)",
            precision=precision,
            episodes=4000,
            **settings,
        )
        for at in (0, centre)
    )
    assert far[0].value == pytest.approx(near[0].value, rel=0.005)


def test_a_very_wide_truncated_gaussian_is_uniform():
    assert score("truncated-gaussian", "even-split", noise=1e9)[0].value == pytest.approx(0, abs=1e-9)
    # To first order, the cut leaves a mean of 1/2 + (μ − 1/2)/(12σ²), and the gap in μ is 1/3 on average.
    assert agrees(score("truncated-gaussian", "even-split", noise=1000)[0], 50 / 3 / 12e6)


@pytest.mark.parametrize("name", ["ucb1", "ucb1-tuned", "ucb-v", "ucb2", "moss", "kl-ucb"])
def test_without_an_opening_round_a_bound_plays_each_arm_first(name):
    without, opened = (score("bernoulli", name, arms=5, opening=on, episodes=8000)[0] for on in (False, True))
    assert without.nan_share == 0 and agrees(without, opened.value, opened.stderr)


def test_several_horizons_bring_no_variables_of_drift():
    assert problem("bernoulli", horizons=[10, 400]).search_variables == problem("bernoulli").search_variables
    assert "arms" in problem([Bandit(arms=2), Bandit(arms=5)]).search_variables


@pytest.mark.parametrize("horizons", [[40, 400], [400, 40]])
def test_an_export_for_several_horizons_suits_each(horizons):
    make = imported(formulasmith.export("bernoulli", "recent_mean + 1/n", horizons=horizons)).Policy
    assert (make().horizon, make().retention, make(horizon=40).retention) == (400, 0.99, 0.9)


def test_a_search_may_use_variables_that_have_no_exact_score():
    run = formulasmith.discover("bernoulli", horizon=10, require="recent_n", generations=1, progress=False)
    assert "recent_n" in run.best.variables and run.formulas[0].episodes


def test_stress_leaves_the_given_problem_and_the_memory_alone():
    settings, formula = {"horizon": "20-80", "drift": 1}, "recent_mean + 0.3/sqrt(recent_n)"
    found = {
        o.scenario: o
        for o in formulasmith.stress("bernoulli", formula, episodes=4000, **settings).outcomes[::4]
    }
    for scenario, changes in (("the problem as given", {}), ("means that drift", {"drift": 3, "memory": 20})):
        expected = score("bernoulli", formula, episodes=4000, **settings | changes)[0]
        assert found[scenario].score.value == pytest.approx(expected.value)
    even = formulasmith.stress("bernoulli", "-n", horizon="20-8000", episodes=500).outcomes[0]
    assert even.wrong_arm == pytest.approx(0.5, abs=0.07)


def test_an_exports_header_counts_the_experiments_behind_its_score(tests_csv):
    run = formulasmith.discover(tests_csv, horizon=50, generations=1, progress=False)
    assert "Tested on: 15 past experiments" in formulasmith.export(run)


def test_a_formula_that_is_worse_than_a_baseline_is_called_so(capsys):
    run = formulasmith.discover("bernoulli", horizon=30, max_size=1, generations=1, progress=False)
    assert f"It is worse than the baseline {run.baselines[0].formula}" in str(run)
    assert "rank 1" not in run.advice and run.baselines[0].formula in run.advice
    assert (run.recommended.pretty, run.recommended.latex) == ("gittins", r"\textrm{gittins}")
    assert "a new search with a looser --max-size" in str(run)
    formulasmith.export(run, to="numpy")
    assert "gittins, which is not a formula. This is rank 1, which does worse" in capsys.readouterr().err


def test_a_score_on_a_run_says_that_a_bare_baseline_is_untuned(bandit_run):
    tuned = next(found.formula for found in bandit_run.baselines if found.formula.startswith("moss"))
    assert score(bandit_run.path, "moss", "greedy", episodes=16).remarks == (
        f"moss has its default constants here. The run tuned it to {tuned}.",
    )

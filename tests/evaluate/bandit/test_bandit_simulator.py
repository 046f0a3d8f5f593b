import math
import random

import numpy as np
import pytest
from helpers import agrees
from scipy import stats

import formulasmith
from formulasmith import Bandit, FormulasmithError, score
from formulasmith.evaluate.bandit import plain
from formulasmith.evaluate.core.episodes import Episodes
from formulasmith.evaluate.core.statistics import Criterion, estimate

INDICES = {
    "mean + 2*std/sqrt(n + 1) + log(t + 1)/(n + pending + 1)/arms": lambda mean, std, n, pending, t, arms, **_: (
        mean + 2 * std / math.sqrt(n + 1) + math.log(t + 1) / (n + pending + 1) / arms
    ),
    "(total + left/20)/(n + 2)": lambda total, left, n, **_: (total + left / 20) / (n + 2),
}


@pytest.mark.parametrize("text", INDICES)
@pytest.mark.parametrize("protocol", [{}, {"opening": False}, {"batch": 4}, {"batch": 3, "delay": 5}])
def test_it_agrees_with_the_plain_simulator(protocol, text):
    rng, means = random.Random(0), [0.2, 0.5, 0.7]
    regrets = [plain.regret(INDICES[text], rng.sample(means, 3), 25, rng, **protocol) for _ in range(1000)]
    found = score("bernoulli", text, prior=means, horizon=25, episodes=20_000, **protocol)[0]
    assert agrees(found, np.mean(regrets), stats.sem(regrets))


@pytest.mark.parametrize("arms", [2, 3, 7, 50])
@pytest.mark.parametrize("formula", ["1", "0/0", "-1/0"])
def test_ties_are_broken_uniformly(arms, formula):
    task = Bandit(arms=arms, horizon=arms * 40, opening=False, prior="fixed(1" + ",0" * (arms - 1) + ")")
    regrets = task.play([task.policy(formula)], Episodes(0, "all", 0, 4096), "double", False).values[0]
    pulls = stats.binom(arms * 40, 1 - 1 / arms)
    assert abs(regrets.mean() - pulls.mean()) < 4 * pulls.std() / 64
    assert regrets.std() == pytest.approx(pulls.std(), rel=0.06)


def test_nan_never_beats_a_number_and_is_counted():
    # The arm that always pays has NaN, and the other minus infinity.
    found = score("bernoulli", "log(-mean)", prior="fixed(0, 1)", horizon=10)[0]
    assert (found.value, found.nan_share) == (9, 0.5)


@pytest.mark.parametrize(
    ("settings", "formula", "regret"),
    [
        ({"horizon": 1}, "mean", 0.5),
        ({"horizon": 20}, "mean*(t - 10.5)", 10),
        ({"horizon": 20}, "mean*(5.5 - left)", 14),
        ({"horizon": 20}, "mean*(arms - 2.5)", 19),
        ({"horizon": 20, "batch": 8}, "mean", 4),
        ({"horizon": 20, "delay": 4}, "mean", 3),
        ({"horizon": "10-30"}, "mean*(left - 3.5)", 4),
        ({"horizon": 20, "step_size": 0.5}, "-abs(mean - 0.4)", 17),
    ],
)
def test_protocol_by_hand(settings, formula, regret):
    assert agrees(score("bernoulli", formula, prior="fixed(0, 1)", **settings)[0], regret)


@pytest.mark.parametrize(
    "settings",
    [
        {"arms": 5},
        {"arms": "2-6", "horizon": "20-200"},
        {"prior": "beta(0.5, 4)", "arms": 3, "batch": 10, "delay": 7},
        {"prior": "uniform(0.3, 0.5)", "horizon": 400},
        {"rewards": "gaussian", "prior": "normal(1, 0.5)", "noise": 2, "arms": 4},
    ],
)
def test_the_less_noisy_estimate_is_unbiased(settings):
    task = Bandit(**settings)
    raw, reduced = (
        task.play(
            [task.policy("mean + 0.5/n")], Episodes(0, "all", 0, 60_000), "double", reduce_variance
        ).values[0]
        for reduce_variance in (False, True)
    )
    assert agrees(estimate(raw - reduced), 0)
    assert reduced.std() < raw.std()


@pytest.mark.parametrize("drift", [0, 3])
def test_an_episode_is_the_same_in_any_range_and_company(drift):
    task = Bandit(arms="2-5", horizon="30-60", batch=3, drift=drift)
    policies = [task.policy(text) for text in ("thompson", "kl-ucb", "mean + std/sqrt(left)")]
    whole = task.play(policies, Episodes(3, "test", 0, 3000), "double", True).values
    for row, policy in enumerate(policies):
        part = task.play([policy], Episodes(3, "test", 2037, 2060), "double", True).values[0]
        np.testing.assert_array_equal(part, whole[row, 2037:2060])


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"arms": 45},
        {"arms": "2-6", "horizon": "5-90"},
        {"opening": False, "step_size": 0.2, "rewards": "gaussian"},
    ],
)
def test_a_formula_without_time_plays_as_it_does_with_a_time_that_changes_nothing(settings):
    task = Bandit(**settings)
    texts = ("mean + 2/n", "mean", "-n", "mean + std/n", "log(mean)", "1/(1 - mean)", "sqrt(mean - 0.5)")
    without, timed = (
        task.play([task.policy(text + more) for text in texts], Episodes(0, "all", 0, 500), "double", False)
        for more in ("", " + 0*t")
    )
    np.testing.assert_array_equal(without.values, timed.values)
    np.testing.assert_array_equal(without.faults, timed.faults)


@pytest.mark.parametrize(
    "settings",
    [
        {"batch": 7},
        {"batch": 30, "arms": 45, "opening": False},
        {"batch": 9, "rewards": "gaussian", "drift": 1},
    ],
)
def test_whole_batches_play_as_a_queue_of_rewards_does(settings):
    # The recent statistics need each reward in its turn.
    task = Bandit(**settings)
    texts = (
        "mean + 2/n",
        "mean + std/n",
        "mean + 1/(n + pending)",
        "mean + sqrt(log(t)/n)",
        "log(mean)",
        "n",
    )
    whole, queued = (
        task.play([task.policy(text + more) for text in texts], Episodes(0, "all", 0, 500), "double", True)
        for more in ("", " + 0*recent_n")
    )
    np.testing.assert_array_equal(whole.values, queued.values)
    np.testing.assert_array_equal(whole.faults, queued.faults)


def test_workers_do_not_change_a_score_but_seeds_and_splits_do():
    def value(**options):
        return score("bernoulli", "mean + 1/n", **options)[0].value

    assert value(workers=1) == value(workers=3)
    assert (
        len({value(), value(seed=1), value(split="train"), value(split="validation"), value(split="test")})
        == 5
    )
    assert value(precision="single") == pytest.approx(value(), abs=0.01)


def test_many_arms_agree_with_a_hand_calculation():
    # After the opening round the even split has pulled each of 100 uniform arms three times.
    assert agrees(score("bernoulli", "even-split", arms=100, horizon=300)[0], 300 * (100 / 101 - 0.5))


def test_drift_matches_a_plain_calculation():
    rng = np.random.default_rng(0)
    knots, at = rng.random((3, 2, 50_000)), np.arange(40) / 20
    means = sum(np.maximum(1 - abs(at - k), 0)[:, None, None] * knots[k] for k in range(3))
    regrets = (means.max(axis=1) - means.mean(axis=1)).sum(axis=0)
    assert agrees(
        score("bernoulli", "even-split", horizon=40, drift=2)[0], regrets.mean(), stats.sem(regrets)
    )


def test_curves_add_up_to_the_regret(tmp_path):
    curves = formulasmith.curves("bernoulli", "ucb1", "-n", episodes=50_000, out="curves.csv")
    assert curves.regret[0, -1] == pytest.approx(5.580977, abs=0.05)
    assert curves.best_arm[1].mean() == pytest.approx(0.5)
    assert (tmp_path / "curves.csv").read_text().splitlines()[-1].startswith("'-n,100,")


def test_tail_criteria():
    losses = np.random.default_rng(0).normal(size=200_000)
    for text, expected in (("cvar(0.95)", 2.0627), ("quantile(0.9)", 1.2816)):
        found = estimate(Criterion.read(text).contributions(losses))
        assert agrees(found, expected) and 0.003 < found.stderr < 0.007
    # The even split loses 50 times the gap, whose 95th percentile is 1 − √0.05.
    assert agrees(score("bernoulli", "even-split", criterion="quantile(0.95)")[0], 50 * (1 - 0.05**0.5))


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"horizon": 0}, "horizon must be between 1"),
        ({"horizon": 10**9}, "horizon must be between"),
        ({"horizon": "lots"}, "not a whole number"),
        ({"arms": 1}, "arms must be between 2"),
        ({"arms": "9-3"}, "lower end first"),
        ({"prior": "beta(0, 1)"}, "Write it as beta"),
        ({"prior": "normal(0, 1)"}, "from 0 to 1"),
        ({"prior": "fixed(0.1, 0.2)", "arms": 3}, "fixes 2 means"),
        ({"horizn": 5}, "Did you mean 'horizon'"),
        ({"episodes": 0}, "episodes must be"),
        ({"workers": 0}, "workers must be"),
        ({"seed": -1}, "seed must be"),
    ],
)
def test_bad_settings_name_their_cause(settings, cause):
    with pytest.raises(FormulasmithError, match=cause):
        score("bernoulli", "mean", **settings)

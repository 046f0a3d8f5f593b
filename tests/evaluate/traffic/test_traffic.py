import math
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from helpers import STORED_RUNS, agrees, imported
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate, stats

import formulasmith
from formulasmith import FormulasmithError, problem, score
from formulasmith.evaluate.core.episodes import Episodes
from formulasmith.evaluate.past_tests.problem import PastTests
from formulasmith.evaluate.traffic import layout
from formulasmith.evaluate.traffic.export import fine_race
from formulasmith.evaluate.traffic.export_estimates import race
from formulasmith.evaluate.traffic.plain import clicks, play

FORMULA = "4*(z - share)/(left + 0.3)"
RATES = (0.02, 0.03, 0.04, 0.05)
SHOP = {"prior": f"fixed{RATES}", "periods": 6, "visitors": 400, "min_share": 0.02}
BASELINES = ["thompson", "tempered-thompson", "top-two", "inverse-gap", "exploration-sampling"]
BASELINES += ["sequential-halving", "all-to-leader", "even-split"]


def exported(task, policy=FORMULA):
    return imported(formulasmith.export(task, policy))


def plain_regret(weights, means, tests, **protocol):
    rng = np.random.default_rng(0)
    regrets = [play(weights, rng.permutation(means), rng, **protocol)[0] for _ in range(tests)]
    return np.mean(regrets), stats.sem(regrets)


@pytest.fixture(scope="module")
def shop():
    return exported(problem("bernoulli", arms=4, prior="beta(20, 600)", periods=14))


def test_the_even_split_loses_the_mean_gap():
    found = score("bernoulli", "even-split", episodes=64, **SHOP)[0]
    assert found.value == pytest.approx(6 * 400 * 0.015, rel=1e-5)


@pytest.mark.parametrize("policy", [FORMULA, "200*mean + 60*error - log(n) + arms*done*z", *BASELINES[:-1]])
def test_every_export_earns_its_score(policy):
    # A first period of exactly 100 visitors a variant would leave it to chance whether top two starts.
    task, policy = problem("bernoulli", **SHOP), policy.replace("top-two", "top-two(fewest=150)")
    earned = plain_regret(exported(task, policy).weights, RATES, 400, periods=6, visitors=400)
    assert agrees(score(task, policy, episodes=20_000)[0], *earned)


@pytest.mark.parametrize("policy", [FORMULA, *BASELINES])
def test_the_simulator_sets_the_shares_that_the_export_does(policy):
    # With certain rewards and an even first period, the counts after it are known.
    task = problem("bernoulli", prior="fixed(0, 1, 1)", periods=4, visitors=6, min_share=0.05)
    policy = policy.replace("top-two", "top-two(fewest=1)").replace("inverse-gap", "inverse-gap(gamma=4)")
    (history,) = task.tracer.histories([task.policy(policy)], Episodes(0, "test", 0, 16))
    weights = exported(task, policy).weights
    for test in range(16):
        counts = {k: (2, 2 + 2 * gap) for k, gap in enumerate(history.gaps[:, test])}
        assert history.shares[0, 1, :, test] == pytest.approx(list(weights(counts, 1).values()), abs=1e-4)


@pytest.mark.parametrize(
    ("settings", "protocol"),
    [
        ({"delay": 2}, {"delay": 2}),
        ({"delay": 1, "count_at_once": True}, {"delay": 1, "at_once": True}),
        ({"late_variant": True}, {"joining": 3}),
        ({"trend": -0.6}, {"level": lambda period: 1 - 0.6 * period / 5}),
        ({"visitors": 30}, {"visitors": 30}),
        ({"length_factor": 3}, {"periods": 18}),
    ],
)
def test_each_part_of_the_protocol(settings, protocol):
    task = problem("bernoulli", **SHOP | settings)
    earned = plain_regret(exported(task).weights, RATES, 1000, **{"periods": 6, "visitors": 400} | protocol)
    assert agrees(score(task, FORMULA, episodes=20_000)[0], *earned)


def test_a_weekly_swing_has_its_height_and_starts_on_any_day():
    task = problem("bernoulli", **SHOP | {"periods": 14, "weekday": 0.25})
    (history,) = task.tracer.histories([task.policy("z")], Episodes(0, "test", 0, 200))
    assert history.levels.max(axis=0) == pytest.approx(1.25) and history.levels.mean(axis=0) == pytest.approx(
        1
    )
    assert (
        history.levels[:7] == pytest.approx(history.levels[7:])
        and len(set(history.levels.argmax(axis=0))) == 7
    )


def normal_amounts(rng, visitors, mean):
    amounts = rng.normal(mean, 10, visitors)
    return visitors, amounts.sum(), amounts @ amounts


def sales(rng, visitors, mean):
    amounts = rng.lognormal(math.log(mean / 0.1) - 0.32, 0.8, rng.binomial(visitors, 0.1))
    return visitors, amounts.sum(), amounts @ amounts


def test_amounts_far_from_zero():
    task = problem("gaussian", prior="fixed(5000, 5000.5, 5001)", noise=10, periods=6, visitors=400)
    earned = plain_regret(
        exported(task).weights, (5000, 5000.5, 5001), 1000, periods=6, visitors=400, reward=normal_amounts
    )
    assert agrees(score(task, FORMULA, episodes=20_000)[0], *earned)


def test_revenue():
    means, size = (4.0, 5.0, 6.0), 10**7
    squares = [size * mean * mean / 0.1 * math.exp(0.64) for mean in means]
    variants = [(size, size / 10, size * mean, square) for mean, square in zip(means, squares, strict=True)]
    task = problem(PastTests(experiments=[variants], shrink=False), periods=6, visitors=400)
    earned = plain_regret(exported(task).weights, means, 1500, periods=6, visitors=400, reward=sales)
    assert agrees(score(task, FORMULA, episodes=20_000)[0], *earned)


@pytest.mark.parametrize(
    ("visitors", "rate"), [(5, 0.3), (300, 0.01), (410, 0.01), (9, 0.5), (60, 0.9), (10**5, 0.02)]
)
def test_clicks_are_binomial(visitors, rate):
    # The other variant never pays, and n is the same for both, so the formula's share gives away the count.
    task = problem("bernoulli", prior=f"fixed(0, {rate})", periods=2, visitors=2 * visitors, min_share=0)
    rule = f"{1 / rate}*mean"
    histories = list(task.tracer.histories([task.policy(rule)], Episodes(0, "test", 0, 200_000)))
    shares = np.concatenate(
        [(history.shares[0, 1] * (history.gaps == 0)).sum(axis=0) for history in histories]
    )
    counts = np.arange(*stats.binom.ppf([1e-3, 1 - 1e-3], visitors, rate))
    weights = exported(task, rule).weights
    limits = [weights({0: (visitors, count + 1.0), 1: (visitors, 0)}, 1)[0] for count in counts]
    below = [weights({0: (visitors, count), 1: (visitors, 0)}, 1)[0] for count in counts]
    found = np.searchsorted(np.sort(shares), np.add(limits, below) / 2) / len(shares)
    assert found == pytest.approx(stats.binom.cdf(counts, visitors, rate), abs=0.005)


def test_billions_of_visitors_are_as_exact_as_thousands():
    def regret(visitors):
        gap = 2 * 0.3 / math.sqrt(visitors)
        task = problem("bernoulli", prior=f"fixed(0.1, {0.1 + gap})", periods=6, visitors=visitors)
        return score(task, "thompson", episodes=20_000)[0].value / gap / visitors

    assert regret(10**10) == pytest.approx(regret(10**5), rel=0.02)


def test_after_counts_the_variant_that_the_verdict_ships():
    task = problem("bernoulli", **SHOP | {"visitors": 150, "after": 10_000})
    policy, rng, regrets, wrong = exported(task), np.random.default_rng(0), [], []
    for _ in range(500):
        regret, counts = play(policy.weights, RATES, rng, periods=6, visitors=150)
        shipped = min((prospects := policy.verdict(counts)), key=lambda k: prospects[k].expected_loss)
        regrets.append(regret + 10_000 * (0.05 - RATES[shipped]))
        wrong.append(shipped != 3)
    found = score(task, FORMULA, episodes=20_000)
    assert agrees(found[0], np.mean(regrets), stats.sem(regrets))
    assert found[0].wrong_winner == pytest.approx(np.mean(wrong), abs=3 * stats.sem(wrong))
    assert f"{found[0].wrong_winner:.1%}" in str(found)


@pytest.mark.parametrize("name", ["bernoulli", "gaussian"])
def test_the_verdict_is_calibrated_under_adaptive_shares(name):
    prior, reward = {"bernoulli": ("beta(40, 960)", clicks), "gaussian": ("normal(50, 0.4)", normal_amounts)}[
        name
    ]
    task = problem(
        name, arms=3, prior=prior, periods=6, visitors=300, noise=10 if name == "gaussian" else None
    )
    policy, rng, rows = exported(task), np.random.default_rng(0), []
    for _ in range(600):
        means = rng.beta(40, 960, 3) if name == "bernoulli" else rng.normal(50, 0.4, 3)
        prospects = policy.verdict(play(policy.weights, means, rng, 6, 300, reward)[1])
        rows += [(*prospects[k], means[k] == means.max(), means.max() - means[k]) for k in range(3)]
    claimed, expected_loss, is_best, loss = np.reshape(rows, (-1, 3, 4)).transpose(2, 0, 1)
    for low, high in ((0, 0.15), (0.15, 0.3), (0.3, 0.5), (0.5, 0.7), (0.7, 1)):
        inside = (low <= claimed) & (claimed < high)
        assert inside.sum() > 100
        for surprise in (is_best - claimed, loss - expected_loss):
            by_test = (surprise * inside).sum(axis=1)  # A test's variants are not independent.
            assert abs(by_test.mean()) < 4 * stats.sem(by_test)


@pytest.mark.parametrize("deviations", [(1, 1, 1), (0.05, 1, 0.4), (2, 0.1, 0.1)])
def test_chances_of_being_best(deviations):
    means = (0.3, 0.0, 0.25)

    def density(x, k):
        others = np.delete(stats.norm.cdf(x, means, deviations), k)
        return stats.norm.pdf(x, means[k], deviations[k]) * others.prod()

    expected = [integrate.quad(density, -12, 12, (k,), points=(-0.2, *means, 0.7))[0] for k in range(3)]
    assert race(means, deviations)[0] == pytest.approx(expected, abs=0.01)
    assert fine_race(means, deviations)[0] == pytest.approx(expected, abs=0.0005)
    draws = np.random.default_rng(0).normal(means, deviations, (200_000, 3))
    assert fine_race(means, deviations)[1] == pytest.approx(draws.max(axis=1).mean(), abs=0.01)
    last = np.bincount(draws.argmin(axis=1)) / len(draws)
    assert race(means, deviations, or_second=True)[0] == pytest.approx(1 - last, abs=0.015)


def test_weights_at_the_edges(shop):
    weights, counts = shop.weights, {"A": (5000, 150), "B": (2000, 50)}
    assert (
        weights({"A": (0, 0), "B": (0, 0)}, 0)
        == weights({"A": (0, 0), "B": (0, 0)}, 5)
        == {"A": 0.5, "B": 0.5}
    )
    assert weights({"A": (10, 1)}, 3) == {"A": 1}
    assert weights({"A": (500, 0), "B": (500, 0)}, 1) == pytest.approx({"A": 0.5, "B": 0.5})
    assert max(weights({"A": (333, 11), "B": (333, 10), "C": (333, 10)}, 1).values()) < 0.55
    for late in ((0, 0), (3, 0), (3, 2)):
        assert weights(counts | {"C": late}, 7)["C"] == pytest.approx(1 / 3)
    assert weights(counts | {"C": (800, 0)}, 1)["C"] < 0.02
    assert weights({"A": (13_000, 520), "B": (2600, 0), "C": (0, 0)}, 3)["C"] == pytest.approx(1 / 3)
    assert weights(counts, 500)["A"] > weights(counts, 500)["B"] >= 0.01
    assert weights(counts, 13) == weights(counts, 26, periods=28) != weights(counts, 7) == weights(counts, 14)
    assert weights({k: (50, k % 3) for k in range(150)}, 1) == pytest.approx(
        dict.fromkeys(range(150), 1 / 150)
    )
    assert weights({k: np.array(row) for k, row in counts.items()}, np.int64(3)) == weights(counts, 3)
    assert shop.verdict({"A": (0, 0), "B": (0, 0)})["A"].probability_best == 0.5
    assert shop.verdict({"A": (9, 1)})["A"] == pytest.approx((1, 0), abs=1e-5)
    assert shop.verdict({"A": (3000, 100), "B": (3000, 3)})["B"] == pytest.approx((0, 0.032), abs=0.001)


ROWS = st.tuples(st.sampled_from([0, 1, 7, 1000, 10**12]), st.sampled_from([0, 0.01, 0.5, 1]))


@pytest.fixture(scope="module")
def every_export():
    tasks = [problem(name, periods=14) for name in ("bernoulli", "gaussian")]
    return [exported(task, policy) for task in tasks for policy in (FORMULA, "log(z)/(z - z)", *BASELINES)]


@given(st.lists(ROWS, min_size=1, max_size=5), st.integers(0, 40))
def test_any_counts_give_shares_and_probabilities(every_export, rows, period):
    counts = {k: (n, round(n * rate), round(n * rate)) for k, (n, rate) in enumerate(rows)}
    for policy in every_export:
        shares = list(policy.weights(counts, period).values())
        assert sum(shares) == pytest.approx(1) and min(shares) >= 0.01 - 1e-12
    for policy in (every_export[0], every_export[-1]):
        chances, losses = zip(*policy.verdict(counts).values(), strict=True)
        assert sum(chances) == pytest.approx(1) and all(0 <= loss < math.inf for loss in losses)


@pytest.mark.parametrize(
    ("row", "period", "cause"),
    [
        ((31, 1000), 1, "clicks must be from 0"),
        ((1000, 0.031), 1, "looks like a rate"),
        ((1000, 900.5, 90_000.0), 1, "exported for clicks"),
        ((1000, 31), np.timedelta64(4, "D"), "whole number"),
        ((1000, math.nan), 1, "missing"),
        ((1000, None), 1, "needs the numbers"),
        (1000, 1, "needs the numbers"),
        ((-5, 0), 1, "one or more visitors"),
        ((1000, 31), -1, "whole number"),
        ((1000, 31), "2027-01-04", "whole number"),
    ],
)
def test_bad_counts_are_refused(shop, row, period, cause):
    with pytest.raises(ValueError, match=cause):
        shop.weights({"A": (1000, 30), "B": row}, period)


def test_a_clear_leader_is_never_starved():
    task = problem("bernoulli", **SHOP | {"visitors": 20_000, "late_variant": True})
    weights = exported(task, "z - 20/share").weights
    assert weights({"A": (200_000, 8000), "B": (10_000, 600)}, 12) == pytest.approx({"A": 0.5, "B": 0.5})
    earned = plain_regret(weights, RATES, 500, periods=6, visitors=20_000, joining=3)
    assert agrees(score(task, "z - 20/share", episodes=20_000)[0], *earned)


def test_a_runs_baseline_is_exported_as_it_was_tuned():
    folder = STORED_RUNS / "format-3-traffic"
    row = next(found for found in formulasmith.show(folder).baselines if "temper=" in found.formula)
    text = formulasmith.export(folder, "tempered-thompson")
    assert f"{row.value:.5g}" in text and f"temper={imported(text).RULE_ARGUMENTS[0]})" in row.formula


def test_amounts_need_their_squares():
    weights = exported(problem("gaussian", periods=5)).weights
    for row, cause in (((100, 500.0), "sum of squares"), ((100, 500.0, 4.0), "too small")):
        with pytest.raises(ValueError, match=cause):
            weights({"A": (100, 500.0, 3000.0), "B": row}, 1)


def test_the_export_needs_only_the_standard_library():
    formulasmith.export("bernoulli", "top-two", periods=7, out="shares.py")
    code = "import sys; sys.path.append('.'); import shares; print(shares.weights({1: (0, 0), 2: (0, 0)}, 0))"
    assert (
        subprocess.check_output([sys.executable, "-I", "-S", "-c", code], text=True) == "{1: 0.5, 2: 0.5}\n"
    )


def test_past_tests_keep_their_own_traffic(tests_csv):
    task = problem(tests_csv, periods="5-10")
    for history in task.tracer.histories([task.policy("z")], Episodes(0, "test", 0, 300)):
        assert history.facts[layout.VISITORS] * history.facts[layout.PERIODS] == pytest.approx(
            2500 * len(history.gaps)
        )
        assert 5 <= history.facts[layout.PERIODS].min() <= history.facts[layout.PERIODS].max() <= 10


def test_settings_reach_the_right_problem(tests_csv):
    Path("shop.toml").write_text(f"data = '{tests_csv.name}'\ndelay = 2\nafter = 9\nshrink = false")
    task = problem("shop.toml", periods=7)
    assert (task.delay, task.after, task.source.delay, task.source.shrink) == (2, 9, 0, False)
    assert problem(task, delay=3, shrink=True) == problem(
        tests_csv, periods=7, delay=3, after=9, name="shop.toml"
    )
    assert problem("bernoulli", trend="-0.1:0.3", arms=3).describe().endswith("a trend of -10% to +30%")


@pytest.mark.parametrize(
    ("name", "settings", "cause"),
    [
        ("bernoulli", {"periods": 14, "horizon": 1000}, "per-visitor"),
        ("bernoulli", {"min_share": 1}, "Write 1% as 0.01"),
        ("bernoulli", {"periods": 14, "delay": 500}, "in periods"),
        ("bernoulli", {"periods": 10**6}, "periods must be between"),
        ("bernoulli", {"trend": "up"}, "trend"),
        ("bernoulli", {"trend": 10}, "0.2 is 20%"),
        ("bernoulli", {"count_at_once": True}, "--delay"),
        ("chain", {"periods": 14}, "need past tests"),
    ],
)
def test_bad_settings_are_refused(name, settings, cause):
    with pytest.raises(FormulasmithError, match=cause):
        problem(name, **settings)


def test_a_search_keeps_to_formulas_that_never_favour_a_worse_variant():
    with pytest.raises(FormulasmithError, match="falls where it must rise"):
        formulasmith.discover("bernoulli", periods=5, start="z*(z + 8)", generations=1, progress=False)


def test_stress_measures_what_a_moving_rate_costs():
    found = formulasmith.stress("bernoulli", "thompson", arms=3, prior="beta(5000, 95000)", visitors=200_000)
    regrets = {o.scenario: o.score.value for o in found.outcomes if o.policy == "thompson"}
    assert regrets["rates that fall by 20% during the test"] > 1.5 * regrets["the problem as given"]
    assert any("fall by 20% during the test, its regret rises" in line for line in found.verdicts)


def test_curves_add_up_to_the_score():
    task = problem("bernoulli", **SHOP | {"periods": "4-6", "late_variant": True, "weekday": 0.2})
    curves = formulasmith.curves(task, FORMULA, episodes=2000, out="curves.csv")
    assert curves.regret[0, -1] == pytest.approx(score(task, FORMULA, episodes=2000)[0].value, rel=1e-4)
    assert Path("curves.csv").read_text("utf-8-sig").startswith("policy,period,")


def test_a_per_visitor_search_that_is_too_large_points_here(monkeypatch):
    monkeypatch.setattr("formulasmith.api.discovery.slowness", lambda task: 2.0)
    with pytest.raises(FormulasmithError, match=r"needs --time \d+ or more.*--periods"):
        formulasmith.discover("bernoulli", horizon=5_000_000, time=20, workers=1, out="run", progress=False)
    assert not Path("run").exists()

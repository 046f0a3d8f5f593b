"""The strongest known policies, the variables that speak of them, and the best-arm objective."""

import functools
import math
import random

import numpy as np
import pytest
from helpers import agrees, imported
from scipy import optimize, special, stats
from test_bandit_baselines import best, in_proportion, plain_regrets

import formulasmith
from formulasmith import Bandit, FormulasmithError, export, score


def plain_gittins(a, b, left):
    def worth(payment):
        value = np.zeros(left + 1)
        for made in range(left - 1, -1, -1):
            p = (a + np.arange(made + 1)) / (a + b + made)
            value = p - payment + p * value[1:] + (1 - p) * value[:-1]
            value = np.maximum(value, 0) if made else value
        return value[0]

    return optimize.brentq(worth, 0, 1, xtol=1e-12)


@pytest.mark.parametrize(
    ("a", "b", "left"),
    [
        (1, 1, 2),
        (1, 1, 100),
        (3, 5, 37),
        (6, 1, 900),
        (40, 25, 700),
        (2, 150, 1500),
        (0.5, 0.5, 300),
        (0.01, 1.01, 60),
        (0.05, 5, 300),
        (0.1, 100, 1000),
        (0.002, 0.002, 40),
    ],
)
def test_the_gittins_table_against_the_definition(a, b, left):
    (log_odds, _), mean = (
        imported(export("bernoulli", f"gittins({a}, {b})")).Policy(2, horizon=left).indices(),
        a / (a + b),
    )
    assert special.expit(log_odds) - mean == pytest.approx(plain_gittins(a, b, left) - mean, rel=0.03)


@pytest.mark.parametrize(("count", "left"), [(0.1, 5), (1, 2), (1, 100), (3, 40), (20, 150)])
def test_the_normal_gittins_table_against_the_definition(count, left):
    lead = np.linspace(-6, 6, 801) / math.sqrt(count)
    gain, (z, weights) = 0 * lead, special.roots_hermitenorm(101)
    for n in count + np.arange(left)[::-1]:
        later = lead[:, None] + z / math.sqrt(n * (n + 1))
        beyond = (count + left - n - 1) * np.maximum(later - lead[-1], 0)
        gain = lead + (np.interp(later, lead, np.maximum(gain, 0)) + beyond) @ weights / weights.sum()
    policy = imported(export("gaussian", f"gittins(weight={count})")).Policy(2, horizon=left)
    assert policy.indices()[0] == pytest.approx(-np.interp(0, gain, lead), rel=0.03)


@pytest.mark.parametrize(("opening", "reference"), [(True, 15.79), (False, 15.20)])
def test_gittins_is_within_a_hundredth_of_the_reference(opening, reference):
    found = score(
        "bernoulli", "gittins", arms=10, horizon=1000, opening=opening, episodes=40_000, precision="single"
    )[0]
    assert found.value == pytest.approx(reference, rel=0.01)


def test_gittins_and_the_posterior_have_exact_scores():
    settings = {"horizon": 40, "prior": "beta(2, 5)"}
    written_out = "(total + 2)/(n + 7) + sqrt((total + 2)*(n - total + 5)/(n + 8))/(n + 7)"
    index, named, plain = score(
        "bernoulli", "gittins", "post_mean + post_std", written_out, exact=True, **settings
    )
    assert named.value == pytest.approx(plain.value)
    assert 1 < index.value / Bandit(**settings).best_possible() < 1.01
    assert agrees(score("bernoulli", "gittins", episodes=300_000, **settings)[0], index.value)


def others_best(values):
    top = np.sort(values)
    return np.where(values == top[:, -1:], top[:, -2:-1], top[:, -1:])


def posterior(gaussian, r, n):
    return stats.norm(r * n / (n + 1), (n + 1) ** -0.5) if gaussian else stats.beta(1 + r * n, 1 + n - r * n)


def expected_excess(gaussian, r, n, x):
    belief = posterior(gaussian, r, n)
    if gaussian:
        return (belief.mean() - x) * belief.sf(x) + belief.var() * belief.pdf(x)
    return belief.mean() * stats.beta.sf(x, 2 + r * n, 1 + n - r * n) - x * belief.sf(x)


def optimistic_gittins(gaussian, r, n, t, rng):
    patience, p = 1 - 1 / (t + 1), posterior(gaussian, r, n).mean()
    low, high = p, p + (3 if gaussian else 1 - p)
    for _ in range(11):
        middle = (low + high) / 2
        rises = p + patience * (middle - p + expected_excess(gaussian, r, n, middle)) > middle
        low, high = np.where(rises, middle, low), np.where(rises, high, middle)
    return best(low, rng)


def knowledge_gradient(gaussian, r, n, t, rng):
    p = posterior(gaussian, r, n).mean()
    other = others_best(p)
    if gaussian:
        z = -abs(p - other) * (spread := np.sqrt((n + 1) * (n + 2)))
        rise = (z * stats.norm.cdf(z) + stats.norm.pdf(z)) / spread
    else:
        after = p * np.maximum((r * n + 2) / (n + 3), other) + (1 - p) * np.maximum(
            (r * n + 1) / (n + 3), other
        )
        rise = after - np.maximum(p, other)
    return best(p + (59 - t) * rise, rng)


def imed(gaussian, r, n, t, rng):
    top = r.max(1, keepdims=True)
    kl = (top - r) ** 2 / 2 if gaussian else special.rel_entr(r, top) + special.rel_entr(1 - r, 1 - top)
    return best(-n * kl - np.log(n), rng)


def best_arm_densities(gaussian, r, n):
    """On a fine grid: the grid, the density of each arm being best there, and each arm's mean if it is below."""
    x = (np.linspace(-5, 5, 150) if gaussian else (np.arange(150) + 0.5) / 150)[:, None, None]
    logs = (
        -((x - r * n / (n + 1)) ** 2) * (n + 1) / 2
        if gaussian
        else r * n * np.log(x) + (n - r * n) * np.log1p(-x)
    )
    mass = special.softmax(logs, axis=0) + 1e-200
    below = mass.cumsum(0) - mass / 2
    return x, mass / below * below.prod(2, keepdims=True), ((mass * x).cumsum(0) - mass * x / 2) / below


def top_two(gaussian, r, n, t, rng):
    chances = best_arm_densities(gaussian, r, n)[1].sum(0)
    leader = in_proportion(chances, rng)
    return np.where(
        rng.random(len(r)) < 0.5, leader, in_proportion(chances * (np.arange(3) != leader[:, None]), rng)
    )


def information_directed(gaussian, r, n, t, rng):
    x, densities, means_below = best_arm_densities(gaussian, r, n)
    chances = densities.sum(0) + 1e-250
    given = np.einsum("xei,xej->eij", densities, means_below) / chances[..., None]
    given[:, range(3), range(3)] = (densities * x).sum(0) / chances
    chances /= chances.sum(1, keepdims=True)
    means = np.einsum("ei,eij->ej", chances, given)[:, None]
    gains = (
        (given - means) ** 2
        if gaussian
        else special.rel_entr(given, means) + special.rel_entr(1 - given, 1 - means)
    )
    regrets, gains = (
        np.einsum("ei,eii->e", chances, given)[:, None] - means[:, 0],
        np.einsum("ei,eij->ej", chances, gains),
    )
    mixes = np.array([np.roll([q, 1 - q, 0], turn) for turn in range(3) for q in np.linspace(0, 1, 40)])
    return in_proportion(mixes[((regrets @ mixes.T) ** 2 / (abs(gains) @ mixes.T + 1e-99)).argmin(1)], rng)


def lattimore(gaussian, r, n, t, rng):
    m, weight = 60 - t, n + 1
    with np.errstate(divide="ignore"):
        beta = np.minimum(
            m / (4 * np.log(m) ** 1.5), m / (4 * weight * np.sqrt(np.log(np.maximum(m / weight, 2))))
        )
    return best(r * n / weight + np.sqrt(2 * np.log(np.maximum(beta, 1)) / weight), rng)


BOTH = {
    "optimistic-gittins": optimistic_gittins,
    "knowledge-gradient": knowledge_gradient,
    "imed": imed,
    "top-two": top_two,
    "information-directed": information_directed,
    "mean + (best_other - mean + 0.5)/n": lambda _, r, n, t, rng: best(
        r + (others_best(r) - r + 0.5) / n, rng
    ),
    "post_mean + 2*post_std": lambda gaussian, r, n, t, rng: best(
        posterior(gaussian, r, n).mean() + 2 * posterior(gaussian, r, n).std(), rng
    ),
}


@pytest.mark.parametrize(
    ("problem", "name"),
    [*((p, name) for name in BOTH for p in ("bernoulli", "gaussian")), ("gaussian", "approximate-gittins")],
)
def test_against_a_plain_simulator(problem, name):
    gaussian = problem == "gaussian"
    regrets = plain_regrets(functools.partial(BOTH.get(name, lattimore), gaussian), 700, gaussian=gaussian)
    assert agrees(
        score(problem, name, arms=3, horizon=60, episodes=8000)[0], regrets.mean(), stats.sem(regrets)
    )


@pytest.mark.parametrize(
    ("settings", "policy"),
    [
        ({}, "gittins"),
        ({"rewards": "gaussian", "prior": "normal(0, 1)"}, "gittins"),
        ({}, "top-two"),
        ({"rewards": "gaussian", "prior": "normal(0, 1)"}, "top-two"),
        ({}, "sequential-halving"),
        ({"opening": False, "batch": 5}, "post_mean + post_std*best_other - 0.1*pending"),
    ],
)
def test_the_shipped_arm_counts_as_an_export_ships_it(settings, policy):
    task, rng = Bandit(arms=5, horizon=45, after=300, **settings), random.Random(0)
    make, gaussian, regrets, wrong = imported(export(task, policy)).Policy, "rewards" in settings, [], []
    for seed in range(800):
        means, player, regret = (
            [rng.gauss() if gaussian else rng.random() for _ in range(5)],
            make(5, seed=seed),
            0,
        )
        for _ in range(45 // task.batch):
            for arm in player.select_batch(task.batch):
                player.update(arm, rng.gauss(means[arm]) if gaussian else rng.random() < means[arm])
                regret += max(means) - means[arm]
        regrets.append(regret + 300 * (max(means) - means[player.winner()]))
        wrong.append(means[player.winner()] < max(means))
    found = score(task, policy, episodes=20_000)[0]
    assert agrees(found, np.mean(regrets), stats.sem(regrets))
    assert found.wrong_winner == pytest.approx(np.mean(wrong), abs=4 * stats.sem(wrong))


def test_sequential_halving_by_hand():
    # Three stages of 60 pulls, among five arms, three and two. The rewards are all but certain.
    task = formulasmith.problem(
        "gaussian", prior="fixed(0, 1, 2, 3, 4)", noise=1e-3, horizon=180, after=10**6
    )
    found = score(task, "sequential-halving", episodes=64)[0]
    assert (found.value, found.wrong_winner) == (12 * (4 + 3 + 2 + 1) + 20 * (2 + 1) + 30, 0)


def test_an_even_split_ships_the_wrong_arm_as_often_as_the_normal_law_says():
    found = score("gaussian", "even-split", prior="fixed(0, 0.2)", horizon=100, after=5000, episodes=40_000)[
        0
    ]
    chance = stats.norm.cdf(-0.2 / math.sqrt(2 / 50))
    assert agrees(found, 10 + 1000 * chance) and found.wrong_winner == pytest.approx(chance, abs=0.008)


def test_gittins_is_near_the_floor_with_a_skewed_prior():
    task = Bandit(prior="beta(0.02, 2)")
    assert score(task, "gittins", exact=True)[0].value < 1.01 * task.best_possible()


def test_information_directed_sampling_spreads_a_batch_over_arms_that_are_alike():
    task = Bandit(prior="fixed(0.9, 0.1, 0.1, 0.1)", horizon=100, batch=100, opening=False)
    # The best arm's pulls are binomial, with a mean of 25 and a deviation of 4.3.
    assert 60 < score(task, "information-directed", episodes=200, criterion="quantile(0.9)")[0].value < 67


def test_a_late_arm_without_a_reward_is_not_the_winner():
    policy = imported(export("bernoulli", "thompson", after=1)).Policy("ab")
    policy.update_batch("a", 100, 10)
    policy.update_batch("b", 100, 15)
    policy.add_arm("new")
    assert policy.winner() == "b"
    with pytest.raises(FormulasmithError, match=r"imed cannot be exported.*gittins"):
        export("bernoulli", "imed")


def test_tables_hold_the_strongest_baselines():
    assert "gittins" in formulasmith.problem("testbed").compared_baselines
    assert {"top-two", "sequential-halving"} <= set(Bandit(after=1).compared_baselines) - set(
        Bandit().compared_baselines
    )
    with pytest.raises(FormulasmithError, match="more than 100 arms"):
        score("bernoulli", "information-directed", arms=101)


def test_a_stressed_formula_keeps_the_prior_that_it_was_given():
    settings = {"prior": "beta(3, 7)", "horizon": 30, "episodes": 200}
    named, plain = (
        formulasmith.stress("bernoulli", f"{mean} + 0.3/n", **settings)
        for mean in ("post_mean", "(total + 3)/(n + 10)")
    )
    assert [each.score for each in named.outcomes] == [each.score for each in plain.outcomes]

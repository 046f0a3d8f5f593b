import functools
import math

import pytest
from helpers import agrees
from scipy import integrate, stats

from formulasmith import Bandit, FormulasmithError, parse, score

EXACT = {
    "mean": (0.784162, 3.912567),
    "mean + sqrt(2*log(t)/n)": (1.064478, 5.580977),
    "mean + sqrt(0.173*log(t)/n)": (0.744597, 2.061018),
    "mean + 1/(n + 0.5)": (0.757917, 1.920674),
}


@pytest.mark.parametrize(("column", "horizon"), [(0, 10), (1, 100)])
def test_reference_values_and_simulation(column, horizon):
    expected = [values[column] for values in EXACT.values()]
    assert [
        found.value for found in score("bernoulli", *EXACT, horizon=horizon, exact=True)
    ] == pytest.approx(expected, abs=1e-6)
    assert all(
        map(agrees, score("bernoulli", *EXACT, horizon=horizon, episodes=500_000), expected, strict=True)
    )


@pytest.mark.parametrize(
    ("horizon", "free", "opened"),
    [(10, 0.644881, 0.715423), (60, 1.437657, 1.479956), (100, 1.748246, 1.783637)],
)
def test_floors(horizon, free, opened):
    assert Bandit(horizon=horizon).best_possible() == pytest.approx(opened, abs=1e-6)
    assert score("bernoulli", "optimal", horizon=horizon, opening=False, exact=True)[
        0
    ].value == pytest.approx(free, abs=1e-6)


def plain_regret(formula, density, horizon, opening):
    """By recursion over both arms' counts. Without a formula, the best arm is taken at each state."""

    @functools.cache
    def pays(wins, n):
        weight = [
            integrate.quad(
                lambda p, k=k: density.pdf(p) * p ** (wins + k) * (1 - p) ** (n - wins), *density.support()
            )[0]
            for k in (0, 1)
        ]
        return weight[1] / weight[0]

    def index(wins, n, t):
        mean = wins / max(n, 1)
        value = formula(mean=mean, std=math.sqrt(mean - mean * mean), n=n, t=t, left=horizon - t, total=wins)
        return (0, 0) if math.isnan(value) else (1, value)

    @functools.cache
    def reward(a, b):
        t = a[1] + b[1]
        if t == horizon:
            return 0
        pull = [
            pays(*x) * (1 + reward((x[0] + 1, x[1] + 1), y)) + (1 - pays(*x)) * reward((x[0], x[1] + 1), y)
            for x, y in ((a, b), (b, a))
        ]
        if opening and t < 2:
            return pull[a[1] > 0]
        if formula is None:
            return max(pull)
        first, second = index(*a, t), index(*b, t)
        return sum(pull) / 2 if first == second else pull[second > first]

    best = integrate.quad(lambda p: 2 * p * density.pdf(p) * density.cdf(p), *density.support())[0]
    return horizon * best - reward((0, 0), (0, 0))


@pytest.mark.parametrize(
    ("prior", "density"), [("beta(2, 5)", stats.beta(2, 5)), ("uniform(0.2, 0.5)", stats.uniform(0.2, 0.3))]
)
@pytest.mark.parametrize(("horizon", "opening"), [(1, True), (7, False), (18, True)])
def test_against_plain_recursion(prior, density, horizon, opening):
    texts = ["mean + std*log(left)/n", "log(mean - 0.4) - total/t", "optimal"]
    for text, found in zip(
        texts,
        score("bernoulli", texts, prior=prior, horizon=horizon, opening=opening, exact=True),
        strict=True,
    ):
        formula = None if text == "optimal" else parse(text)
        assert found.value == pytest.approx(plain_regret(formula, density, horizon, opening), abs=1e-7)


def test_fixed_means_agree_with_simulation():
    exact = score("bernoulli", "mean + 1/n", prior="fixed(0.4, 0.55)", exact=True)[0]
    assert agrees(score("bernoulli", "mean + 1/n", prior="fixed(0.4, 0.55)")[0], exact.value)


def test_intervals_cover_the_exact_value():
    found = [score("bernoulli", "mean + 1/(n + 0.5)", episodes=2000, seed=seed)[0] for seed in range(400)]
    assert 0.92 <= sum(result.low <= 1.920674 <= result.high for result in found) / 400 <= 0.98


@pytest.mark.parametrize(
    ("policy", "settings", "cause"),
    [
        ("mean", {"horizon": 100_000}, "at most 1,000"),
        ("mean", {"arms": 3}, "two Bernoulli arms"),
        ("mean", {"batch": 5}, "no batches"),
        ("thompson", {}, "no exact score"),
    ],
)
def test_refusals(policy, settings, cause):
    with pytest.raises(FormulasmithError, match=cause):
        score("bernoulli", policy, exact=True, **settings)

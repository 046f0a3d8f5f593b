"""The baselines against published and independently computed values."""

import math

import numba
import numpy as np
import pytest
from helpers import agrees
from scipy import optimize, special, stats

from formulasmith import FormulasmithError, score
from formulasmith.evaluate.bandit import posterior, rules
from formulasmith.evaluate.core import noise
from formulasmith.formulas import simd

# Regret and its standard error at horizons 10, 100 and 1000, from an independent simulator.
COMPUTED = {
    "ucb1": ((1.07, 0.007), (5.60, 0.02), (20.16, 0.05)),
    "ucb1(c=0.173)": ((0.75, 0.007), (2.10, 0.02), (4.93, 0.07)),
    "ucb1-tuned": ((0.74, 0.007), (2.32, 0.02), (5.47, 0.05)),
    "ucb1-normal": ((1.67, 0.01), (13.05, 0.06), (31.59, 0.10)),
    "ucb2": ((0.97, 0.007), (3.12, 0.01), (7.26, 0.03)),
    "ucb-v": ((1.45, 0.01), (8.60, 0.03), (25.61, 0.06)),
    "epsilon-n-greedy": ((1.07, 0.01), (3.21, 0.03), (11.24, 0.24)),
    "thompson": ((0.97, 0.01), (2.79, 0.02), (5.79, 0.04)),
}


@pytest.mark.parametrize(("column", "horizon"), list(enumerate((10, 100, 1000))))
def test_two_arms(column, horizon):
    for name, found in zip(
        COMPUTED, score("bernoulli", *COMPUTED, horizon=horizon, episodes=30_000), strict=True
    ):
        assert agrees(found, *COMPUTED[name][column]), name


def test_ten_arms():
    found = score("bernoulli", "ucb1", "ucb1-tuned", "thompson", arms=10, horizon=1000, episodes=5000)
    assert all(map(agrees, found, (130.3, 36.0, 28.5), (0.4, 0.2, 0.5), strict=True))


def test_truncated_gaussian_regret_is_against_the_true_mean():
    found = score("truncated-gaussian", "ucb1(0.173)", "ucb-v(c=1.681, zeta=0.0347)", episodes=30_000)
    assert all(map(agrees, found, (1.70, 1.28), (0.015, 0.015), strict=True))


def plain_regrets(choose, episodes=4000, horizon=60, gaussian=False):
    """Three arms in NumPy. `choose(mean, n, t, rng)` gives each episode's arm."""
    rng = np.random.default_rng(5)
    means = rng.normal(size=(episodes, 3)) if gaussian else rng.random((episodes, 3))
    n, total, rows = np.zeros_like(means), np.zeros_like(means), np.arange(episodes)
    for t in range(horizon):
        arm = np.full(episodes, t) if t < 3 else choose(total / n, n, t, rng)
        n[rows, arm] += 1
        total[rows, arm] += (
            rng.normal(means[rows, arm]) if gaussian else rng.random(episodes) < means[rows, arm]
        )
    return (n * (means.max(1, keepdims=True) - means)).sum(1)


def best(index, rng):
    return (index + 1e-11 * rng.random(index.shape)).argmax(1)


def in_proportion(weights, rng):
    weights = weights + 1e-300
    return (rng.random((len(weights), 1)) * weights.sum(1, keepdims=True) > weights.cumsum(1)).sum(1)


def kl_index(r, n, t):
    low, high = r, np.ones_like(r)
    for _ in range(25):
        p = (low + high) / 2
        fits = n * (special.rel_entr(r, p) + special.rel_entr(1 - r, 1 - p)) <= math.log(t)
        low, high = np.where(fits, p, low), np.where(fits, high, p)
    return low


PLAIN = {
    "even-split": lambda r, n, t, rng: best(-n, rng),
    "moss": lambda r, n, t, rng: best(r + np.sqrt(np.maximum(0, np.log(60 / (3 * n))) / n), rng),
    "kl-ucb": lambda r, n, t, rng: best(kl_index(r, n, t), rng),
    "bayes-ucb": lambda r, n, t, rng: best(special.betaincinv(1 + r * n, 1 + n - r * n, 1 - 1 / t), rng),
    "thompson(a=0.3, b=2)": lambda r, n, t, rng: best(rng.beta(0.3 + r * n, 2 + n - r * n), rng),
    "proportional": lambda r, n, t, rng: in_proportion(r, rng),
    "softmax(tau=0.2)": lambda r, n, t, rng: in_proportion(np.exp(r / 0.2), rng),
    "softmax(mean + 1/n, tau=0.05)": lambda r, n, t, rng: in_proportion(np.exp((r + 1 / n) / 0.05), rng),
    "epsilon-greedy(mean + 1/n, epsilon=0.3)": lambda r, n, t, rng: best(
        (r + 1 / n) * (rng.random((len(r), 1)) > 0.3), rng
    ),
}
PLAIN_GAUSSIAN = {
    "thompson": lambda r, n, t, rng: best(rng.normal(r * n / (n + 1), (n + 1) ** -0.5), rng),
    "bayes-ucb": lambda r, n, t, rng: best(r * n / (n + 1) + special.ndtri(1 - 1 / t) * (n + 1) ** -0.5, rng),
}


@pytest.mark.parametrize(
    ("problem", "name"), [*(("bernoulli", n) for n in PLAIN), *(("gaussian", n) for n in PLAIN_GAUSSIAN)]
)
def test_against_a_plain_simulator(problem, name):
    regrets = plain_regrets(
        (PLAIN if problem == "bernoulli" else PLAIN_GAUSSIAN)[name], gaussian=problem == "gaussian"
    )
    assert agrees(
        score(problem, name, arms=3, horizon=60, episodes=20_000)[0], regrets.mean(), stats.sem(regrets)
    )


def test_ucb2_with_long_epochs():
    rng, alpha, regrets = np.random.default_rng(2), 0.7, []
    for means in rng.random((4000, 2)):
        n, total, epoch = [1, 1], list(1.0 * (rng.random(2) < means)), [0, 0]
        while sum(n) < 100:
            tau = [math.ceil((1 + alpha) ** j) for j in epoch]
            index = [
                total[k] / n[k] + math.sqrt((1 + alpha) * math.log(math.e * sum(n) / tau[k]) / (2 * tau[k]))
                for k in (0, 1)
            ]
            k = int(index[1] > index[0])
            epoch[k] += 1
            pulls = min(math.ceil((1 + alpha) ** epoch[k]) - tau[k], 100 - sum(n))
            n[k], total[k] = n[k] + pulls, total[k] + rng.binomial(pulls, means[k])
        regrets.append(np.dot(n, means.max() - means))
    assert agrees(score("bernoulli", "ucb2(alpha=0.7)")[0], np.mean(regrets), stats.sem(regrets))


@numba.njit(error_model="numpy")
def special_functions(a, b, x, out):
    first, second, third = simd.load(a, 0), simd.load(b, 0), simd.load(x, 0)
    simd.store(out, 0, posterior.beta_tail(first, second, posterior.log_beta(first, second), third)[0])
    simd.store(out, 16, rules._upper_quantile(first, second, 1e-4, third))
    earlier = rules._kl_bound(third, (5 - 1e-8) / (first + second), simd.full(0, first))
    simd.store(out, 64, earlier)
    simd.store(out, 32, rules._kl_bound(third, 5 / (first + second), earlier))
    simd.store(out, 48, simd.convert(noise.normal_quantile(simd.convert(third, np.float32)), out))


def test_special_functions_match_scipy():
    a, b = np.geomspace(0.3, 2e5, 16), np.roll(np.geomspace(0.9, 1e6, 16), 5)
    x = stats.beta.ppf(np.linspace(0.02, 0.98, 16), a, b)
    special_functions(a, b, x, out := np.zeros((5, 16)))
    kl = [
        optimize.brentq(
            lambda p, r=r, n=n: special.rel_entr([r, 1 - r], [p, 1 - p]).sum() - 5 / n,
            r,
            1 - 1e-16,
            xtol=1e-15,
        )
        for r, n in zip(x, a + b, strict=True)
    ]
    np.testing.assert_allclose(out[0], stats.beta.sf(x, a, b), atol=1e-8)
    np.testing.assert_allclose(out[1], stats.beta.isf(1e-4, a, b), rtol=1e-6)
    np.testing.assert_allclose(out[2], kl, rtol=1e-8)
    np.testing.assert_allclose(out[4], kl, rtol=1e-8)
    np.testing.assert_allclose(
        out[3, 1:], special.ndtri(np.float32(x[1:]).astype(float)), rtol=2e-6, atol=1e-6
    )


@pytest.mark.parametrize(
    ("problem", "policy", "cause"),
    [
        ("bernoulli", "thomson", "Did you mean 'thompson'"),
        ("bernoulli", "ucb1(k=2)", "Choose from: c"),
        ("bernoulli", "ucb1(c=two)", "must be a number"),
        ("bernoulli", "epsilon-greedy(epsilon=2)", "between 0"),
        ("bernoulli", "mean + c/n", "Unknown variable 'c'"),
        ("gaussian", "kl-ucb", "between 0 and 1"),
        ("gaussian", "proportional", "never negative"),
    ],
)
def test_bad_policies_name_their_cause(problem, policy, cause):
    with pytest.raises(FormulasmithError, match=cause):
        score(problem, policy)

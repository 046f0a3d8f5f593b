"""The rules by which an export weighs the variants. An exported file holds only the functions that it needs."""

import math
from collections.abc import Callable

from formulasmith.evaluate.traffic.export_estimates import (
    CLEAR,
    DONE_WHEN_OVERDUE,
    FAR_BEHIND,
    LEAST_CHANCE,
    Test,
    race,
)


def softmax(test: Test, formula: Callable[..., float], variables: tuple[str, ...]) -> list[float]:
    """Weigh each variant in proportion to exp(formula).

    NaN counts as minus infinity, and a variant that is clearly ahead never gets less than another.
    """
    done = test.period / test.settings.periods if test.period < test.settings.periods else DONE_WHEN_OVERDUE
    visitors, values = sum(variant.visitors for variant in test.variants), []
    for k, variant in enumerate(test.variants):
        known = {
            "z": test.z[k],
            "share": max(variant.visitors, 1) / visitors,
            "done": done,
            "left": 1 - done,
            "arms": len(test.variants),
            "mean": test.means[k],
            "n": max(variant.visitors, 1),
            "error": test.errors[k],
        }
        value = formula(*(known[name] for name in variables))
        values.append(-math.inf if test.is_new[k] or math.isnan(value) else value)
    top = max(values)
    return [
        math.exp(value - top) if value < top and z <= CLEAR else 1.0
        for value, z in zip(values, test.z, strict=True)
    ]


def flat_posteriors(test: Test) -> tuple[list[float], list[float]]:
    """The posterior means and standard deviations under a flat prior. New or unseen variants are put far behind."""
    means, deviations = [], []
    for (visitors, total, _), is_new in zip(test.variants, test.is_new, strict=True):
        if test.settings.rewards == "clicks":
            mean = (total + 1) / (visitors + 2)
            variance = mean * (1 - mean) / (visitors + 3)
        else:
            mean, variance = total / max(visitors, 1), test.variance / max(visitors, 1)
        means.append(FAR_BEHIND if is_new or not visitors else mean)
        deviations.append(math.sqrt(variance))
    return means, deviations


def thompson(test: Test, temper: float = 1.0) -> list[float]:
    """Weigh each variant by its probability of being best, with standard deviations multiplied by `temper`."""
    means, deviations = flat_posteriors(test)
    return [chance + LEAST_CHANCE for chance in race(means, [temper * one for one in deviations])[0]]


def top_two(test: Test, fewest: float) -> list[float]:
    """Weigh each variant by its probability of being best or second, or evenly until all have `fewest` visitors."""
    if min(variant.visitors for variant in test.variants) < fewest:
        return [1.0] * len(test.variants)
    return [chance + LEAST_CHANCE for chance in race(*flat_posteriors(test), or_second=True)[0]]


def exploration_sampling(test: Test) -> list[float]:
    """Weigh each variant by p(1 - p), where p is its probability of being best."""
    chances = [chance + LEAST_CHANCE for chance in race(*flat_posteriors(test))[0]]
    return [chance * (sum(chances) - chance) for chance in chances]


def inverse_gap(test: Test, gamma: float) -> list[float]:
    """A share of 1/(variants + gamma*gap) for each variant that is behind, and the rest for the leader."""
    means, least = flat_posteriors(test)[0], test.settings.min_share
    top = max(means)
    behind = [max(1 / (len(means) + gamma * (top - mean)) - least, 0) if mean < top else 0 for mean in means]
    rest = max(1 - len(means) * least - sum(behind), 0) / means.count(top)
    return [weight if mean < top else rest for mean, weight in zip(means, behind, strict=True)]


def sequential_halving(test: Test) -> list[float]:
    """Split evenly in stages of equal length, and drop the worse half of the variants after each.

    No state is kept: the variants that are still in are recognised by having the most visitors.
    """
    means, count = flat_posteriors(test)[0], len(test.variants)
    stages = math.ceil(math.log2(count))

    def survivors(period: int) -> int:
        return math.ceil(count / (1 << min(max(period, 0) * stages // test.settings.periods, stages - 1)))

    by_visitors = sorted(range(count), key=lambda k: -test.variants[k].visitors)
    running = sorted(by_visitors[: survivors(test.period - test.settings.wait - 1)])
    kept = sorted(running, key=lambda k: -means[k])[: survivors(test.period)]
    return [float(k in kept) for k in range(count)]


def all_to_leader(test: Test) -> list[float]:
    means = flat_posteriors(test)[0]
    return [float(mean == max(means)) for mean in means]

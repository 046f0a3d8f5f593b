import math
from collections.abc import Hashable, Mapping, Sequence
from typing import Any, NamedTuple


class Settings(NamedTuple):
    """The settings of the problem that this policy was made for."""

    rewards: str
    """What a total is: "clicks", "revenue" or "amounts"."""
    periods: int
    min_share: float
    wait: int
    """Count a visitor only after this many further periods, when the conversions have had time to arrive."""
    effect_size: float
    """The standard deviation of a test's true means.

    It is in log-odds for clicks, a fraction of the mean for revenue, and in standard deviations of one reward for
    amounts.
    """
    effect_prior: Sequence[tuple[float, float]]
    """Effect sizes, each with the share of tests that have it."""
    deviation: float
    """The typical standard deviation of a test's true means, in a total's units. It serves until there are counts."""


LARGEST_Z = 20.0
DONE_WHEN_OVERDUE = 0.5
"""The value of `done` once a test is past its planned end. The test is then taken to run as long again."""
NEW_BELOW = 0.5
"""A new variant gets an even share of the traffic, whatever the rule says.

A variant is new until it has this fraction of one period's even share of the visitors, unless its own rewards are
clearly behind.
"""
CLEAR = 3.0
"""A variant is clearly ahead or behind beyond this many standard errors."""
FAR_BEHIND = -1e30
CELLS = 32
REACH = 4.0
"""The probability of being best is integrated over CELLS cells, out to REACH standard deviations."""
LEAST_CHANCE = 1e-6


class Variant(NamedTuple):
    visitors: float
    total: float
    deviations: float
    """The sum of the squared deviations of the variant's rewards from their mean."""


class Test(NamedTuple):
    """Everything that a rule may use to weigh the variants. The lists have an entry for each variant."""

    settings: Settings
    period: int
    variants: list[Variant]
    variance: float
    """The variance of one reward."""
    means: list[float]
    errors: list[float]
    """The posterior standard deviation of each of `means`."""
    z: list[float]
    """Each posterior mean less the best other one, in standard errors of that difference."""
    is_new: list[bool]


def read_counts(counts: Mapping[Hashable, Sequence[Any]], rewards: str) -> list[Variant]:
    if not hasattr(counts, "items") or hasattr(counts, "columns") or not len(counts):
        raise ValueError('counts must be a dict with one or more variants, such as {"A": (1000, 31)}.')
    variants, form = [], "(visitors, clicks)" if rewards == "clicks" else "(visitors, total, sum of squares)"
    for label, row in counts.items():
        try:
            visitors, total, *squares = map(float, () if isinstance(row, (str, bytes, Mapping)) else row)
        except (TypeError, ValueError):
            raise ValueError(f"Variant {label!r} needs the numbers {form}, not {row!r}.") from None
        cause, square = "", squares[0] if squares else 0.0
        if not all(abs(number) < 1e100 for number in (visitors, total, *squares)):
            cause = "a number is missing or infinite. A variant without visitors has zeros"
        elif len(squares) > 1 or (rewards != "clicks" and visitors and not squares):
            cause = f"it must be {form}"
        elif visitors < 0 or 0 < visitors < 1 or (total and not visitors):
            cause = "a total needs one or more visitors"
        elif rewards == "clicks" and not 0 <= total <= visitors:
            cause = (
                "clicks must be from 0 to the number of visitors. For amounts, export a problem with amounts"
            )
        elif rewards == "clicks" and square > total:
            cause = "that sum of squares is of amounts, and this file was exported for clicks"
        elif rewards == "clicks" and 0 < total < 1:
            cause = "that looks like a rate. Give the number of clicks"
        elif rewards != "clicks" and square * visitors < total * total * (1 - 1e-6):
            cause = "the sum of squares is too small for that total. It is the sum of each visitor's amount squared"
        if cause:
            raise ValueError(f"Variant {label!r} has {row!r}, but {cause}.")
        variants.append(Variant(visitors, total, max(square - total * total / max(visitors, 1), 0.0)))
    return variants


def noise_and_unit(variants: list[Variant], rewards: str) -> tuple[float, float]:
    """The variance of one reward, and the difference of means that is an effect size of 1."""
    visitors, total, deviations = map(math.fsum, zip(*variants, strict=True))
    if rewards == "clicks":
        variance = (total + 0.5) * (visitors - total + 0.5) / (visitors + 1) ** 2
        return variance, variance
    mean = total / max(visitors, 1)
    variance = deviations / max(visitors - sum(variant.visitors > 0 for variant in variants), 1)
    if not variance:  # No two rewards of a variant differ yet, so the differences between variants stand in.
        variance = max((v.total / v.visitors - mean) ** 2 if v.visitors else 0.0 for v in variants) or 1.0
    least = math.sqrt(variance / max(visitors, 1))
    return variance, max(abs(mean), least) if rewards == "revenue" else math.sqrt(variance)


def common_centre(variants: list[Variant], weights: Sequence[float]) -> tuple[float, float]:
    """Estimate the centre of the true means. Returns it, and the weight of the evidence for it in visitors.

    `weights` holds, for each variant, the number of visitors that the prior is worth.
    """
    parts = [weight / (variant.visitors + weight) for variant, weight in zip(variants, weights, strict=True)]
    evidence = sum(variant.visitors * part for variant, part in zip(variants, parts, strict=True))
    return sum(
        variant.total * part for variant, part in zip(variants, parts, strict=True)
    ) / evidence, evidence


def compared(variants: list[Variant], period: int, settings: Settings) -> Test:
    """Shrink each variant's mean towards the common centre, and compare it with the best other variant's."""
    variance, unit = noise_and_unit(variants, settings.rewards)
    weight = variance / (settings.effect_size * unit) ** 2
    centre, _ = common_centre(variants, [weight] * len(variants))
    means = [(variant.total + weight * centre) / (variant.visitors + weight) for variant in variants]
    errors = [math.sqrt(variance / (variant.visitors + weight)) for variant in variants]
    first, second = sorted(range(len(means)), key=lambda k: -means[k])[:2]
    few = NEW_BELOW * sum(variant.visitors for variant in variants) / len(variants) / (period - settings.wait)
    z, is_new = [], []
    for k, variant in enumerate(variants):
        other = second if k == first else first
        z.append(
            max(-LARGEST_Z, min((means[k] - means[other]) / math.hypot(errors[k], errors[other]), LARGEST_Z))
        )
        shortfall = means[other] * variant.visitors - variant.total
        is_new.append(variant.visitors < few and shortfall <= CLEAR * math.sqrt(variance * variant.visitors))
    return Test(settings, period, variants, variance, means, errors, z, is_new)


def race(
    means: Sequence[float], deviations: Sequence[float], or_second: bool = False, cells: int = CELLS
) -> tuple[list[float], float]:
    """For independent normal variables: each one's probability of being the largest, and the expected maximum.

    With `or_second`, the probabilities are of being largest or second. The cells of the integration are narrowest
    at the low end, because any narrow variable that has a chance lies near there.
    """
    pairs = list(zip(means, deviations, strict=True))
    low = sorted(mean - REACH * deviation for mean, deviation in pairs)[-1 - or_second]
    high = max(mean + REACH * deviation for mean, deviation in pairs)
    chances, expected, before, last = [0.0] * len(pairs), low, list[float](), low
    for cell in range(cells + 1):
        edge = low + (high - low) * (cell / cells) ** 2
        below = [0.5 * math.erfc((mean - edge) / (deviation * math.sqrt(2))) for mean, deviation in pairs]
        # The first edge has no cell before it, and so no middles.
        middles = [max((a + b) / 2, 1e-9) for a, b in zip(before, below, strict=False)]
        product, odds = math.prod(middles), sum(1 / middle - 1 for middle in middles)
        for k, middle in enumerate(middles):
            places = 1 + or_second * (odds - (1 / middle - 1))
            chances[k] += (below[k] - before[k]) * product / middle * places
        expected += (edge - last) * (1 - product)
        before, last = below, edge
    return chances, expected

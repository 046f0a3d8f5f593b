import math
import re
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, NamedTuple

from formulasmith.evaluate.traffic.export_estimates import (
    Settings,
    common_centre,
    compared,
    noise_and_unit,
    race,
    read_counts,
)

# An exported file defines these for itself.
SETTINGS = Settings("clicks", 14, 0.01, 0, 1.0, (), 1.0)
RULE: Callable[..., list[float]] = list
RULE_ARGUMENTS: tuple[Any, ...] = ()


def weights(
    counts: Mapping[Hashable, Sequence[Any]], period: int, periods: int = SETTINGS.periods
) -> dict[Hashable, float]:
    """The next period's share of the traffic for each variant. The shares sum to 1.

        weights({"A": (1000, 11), "B": (1000, 16), "C": (0, 0)}, period=2)

    `counts` has each variant's (visitors, clicks) since the test began, or (visitors, total, sum of squares) for
    amounts. If SETTINGS.wait is above 0, leave the visitors of that many latest periods out of `counts`. `period` is
    the number of periods completed, including any left out, and `periods` is the number planned.
    """
    variants = read_counts(counts, SETTINGS.rewards)
    for name, value, least in (("period", period, 0), ("periods", periods, 1)):
        if not re.fullmatch(r"\d+(\.0*)?", str(value)) or isinstance(value, str) or value < least:
            raise ValueError(f"{name} must be a whole number of periods, {least} or more, not {value!r}.")
    even = 1 / len(variants)
    if period <= SETTINGS.wait or len(variants) == 1 or not any(variant.visitors for variant in variants):
        return dict.fromkeys(counts, even)
    floor = min(SETTINGS.min_share, even)
    test = compared(variants, int(period), SETTINGS._replace(periods=int(periods), min_share=floor))
    wishes = [
        0.0 if new else wish + 1e-30
        for wish, new in zip(RULE(test, *RULE_ARGUMENTS), test.is_new, strict=True)
    ]
    scale = test.is_new.count(False) * (even - floor) / sum(wishes)
    return {label: even if test.is_new[k] else floor + wishes[k] * scale for k, label in enumerate(counts)}


class Prospect(NamedTuple):
    """What `verdict` says of one variant."""

    probability_best: float
    expected_loss: float
    """The expected loss per visitor, in clicks or amounts, if this variant is shipped in place of the best."""


def fine_race(means: Sequence[float], deviations: Sequence[float]) -> tuple[list[float], float]:
    """The result of `race`, with most of its integration error removed by Richardson extrapolation."""
    (rough, rough_top), (fine, fine_top) = (race(means, deviations, cells=cells) for cells in (32, 64))
    return [max(4 * a - b, 0.0) / 3 for a, b in zip(fine, rough, strict=True)], (4 * fine_top - rough_top) / 3


def verdict(counts: Mapping[Hashable, Sequence[Any]]) -> dict[Hashable, Prospect]:
    """Each variant's probability of being best and expected loss. Ship the variant with the least expected loss.

    `counts` is as for `weights`. The prior is that a test's true means are normal around an unknown centre, with
    one of the effect sizes in SETTINGS.effect_prior. The result holds however the traffic was shared, as long as
    the rates do not move during the test.
    """
    variants = read_counts(counts, SETTINGS.rewards)
    variance, unit = noise_and_unit(variants, SETTINGS.rewards)
    if not any(variant.visitors for variant in variants):
        _, top = fine_race([0] * len(variants), [1] * len(variants))
        return dict.fromkeys(counts, Prospect(1 / len(variants), SETTINGS.deviation * max(top, 0.0)))
    # Amounts may vary more in one variant than in the rest.
    noises = [
        variance if SETTINGS.rewards == "clicks" else max(variance, v.deviations / max(v.visitors, 1))
        for v in variants
    ]
    cases = []
    for size, share in SETTINGS.effect_prior:
        spread = (size * unit) ** 2
        worth = [noise / spread for noise in noises]
        centre, _ = common_centre(variants, worth)
        fit = precision = 0.0
        for (visitors, total, _), noise in zip(variants, noises, strict=True):
            if visitors:
                scatter = spread + noise / visitors
                fit -= math.log(scatter) + (total / visitors - centre) ** 2 / scatter
                precision += 1 / scatter
        cases.append((math.log(share) + (fit - math.log(precision)) / 2, worth, centre, precision))
    likeliest = max(case[0] for case in cases)
    best, loss, mass = [0.0] * len(variants), [0.0] * len(variants), 0.0
    for fit, worth, centre, precision in cases:
        if fit < likeliest - 12:
            continue
        deviations = [math.sqrt(noises[k] / (v.visitors + worth[k])) for k, v in enumerate(variants)]
        # Given the centre, the means are independent. These three points integrate over it (Gauss-Hermite).
        for offset, part in ((-math.sqrt(3), 1 / 6), (0.0, 2 / 3), (math.sqrt(3), 1 / 6)):
            shift, weight = offset / math.sqrt(precision), part * math.exp(fit - likeliest)
            means = [
                (v.total - v.visitors * centre + worth[k] * shift) / (v.visitors + worth[k])
                for k, v in enumerate(variants)
            ]
            chances, top = fine_race(means, deviations)
            total, mass = sum(chances), mass + weight
            for k, mean in enumerate(means):
                best[k] += weight * chances[k] / total
                loss[k] += weight * (top - mean)
    return {label: Prospect(best[k] / mass, max(loss[k] / mass, 0.0)) for k, label in enumerate(counts)}

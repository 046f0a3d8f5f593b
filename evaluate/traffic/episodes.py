"""The tests that the simulator plays, drawn from past tests or from a prior."""

import functools
import math
from collections.abc import Iterator

import numpy as np

from formulasmith.evaluate.bandit.layout import FIELD_MEAN, FIELD_SCALE, FIELD_SPAN
from formulasmith.evaluate.core.episodes import Episodes
from formulasmith.evaluate.core.groups import Alike, in_whole_lanes, random_keys
from formulasmith.evaluate.traffic import layout
from formulasmith.formulas.interpreter import Array
lazy from formulasmith.evaluate.traffic.problem import Traffic

_BLOCK_VARIANTS = 1 << 17


@functools.lru_cache(maxsize=32)
def tests_of(task: Traffic, episodes: Episodes) -> list[tuple[Array, layout.Tests]]:
    """The episodes as `Tests`, one for each number of variants, each paired with its positions in the range."""
    size = 1 << int(np.log2(_BLOCK_VARIANTS / task.variants.typical_arms))
    blocks = range(episodes.start // size * size, episodes.stop, size)
    drawn = (
        piece for start in blocks for piece in _block(task, episodes._replace(start=start, stop=start + size))
    )
    groups = []
    for places, fields, lengths, keys in in_whole_lanes(drawn, episodes):
        fields[layout.PERIODS] = lengths
        groups.append((places, layout.Tests(fields[layout.FACTS :], fields[: layout.FACTS], keys)))
    return groups


@functools.lru_cache(maxsize=16)
def _block(task: Traffic, block: Episodes) -> list[Alike]:
    return list(_drawn(task, block))


def _drawn(task: Traffic, block: Episodes) -> Iterator[Alike]:
    ((rng, all_numbers),) = block.blocks(block.length)
    for numbers, arms in task.variants.draw(rng, block.split, all_numbers):
        count, means = len(numbers), _means(task, arms[FIELD_MEAN])
        fields = np.zeros((layout.FACTS + len(means), count), np.float32)
        fields[layout.BEST_MEAN] = best = means.max(axis=0)
        fields[layout.FACTS :] = means - best
        if task.variants.reward_family != "bernoulli":
            fields[layout.NOISE] = arms[FIELD_SCALE, 0] ** 2
        if task.variants.reward_family == "revenue":
            fields[layout.NOISE] = np.expm1(fields[layout.NOISE])
            fields[layout.SALE_CHANCE] = _with_odds_times(1 / arms[FIELD_SPAN, 0], task.rate_factor)
        fields[layout.PLANNED] = planned = np.floor(_between(rng, *task.periods, count, 1))
        if task.visitors:
            visitors = np.exp(
                _between(rng, math.log(task.visitors[0]), math.log(task.visitors[1]), count)
            ).round()
        else:
            visitors = task.variants.past_visitors(block.split, numbers) / planned
        fields[layout.VISITORS] = visitors * task.traffic_factor
        fields[layout.TREND] = _between(rng, *task.trend, count)
        fields[layout.FIRST_WEEKDAY] = rng.integers(0, 7, count, np.uint8)
        lengths = np.full(count, np.ceil(planned * task.length_factor), np.float32)
        yield Alike(numbers, fields, lengths, random_keys(rng, count))


def _between(rng: np.random.Generator, low: float, high: float, count: int, beyond: int = 0) -> Array | float:
    """Uniform draws from `low` to `high + beyond`, or just `low` if it equals `high`."""
    return low if low == high else rng.uniform(low, high + beyond, count)


def _means(task: Traffic, means: Array) -> Array:
    """The true means, after the stress test's `gap_factor` and `rate_factor`."""
    if task.gap_factor != 1:
        centre = means.mean(axis=0)
        means = centre + task.gap_factor * (means - centre)
    if task.variants.reward_family == "bernoulli":
        return _with_odds_times(means, task.rate_factor)
    return means * task.rate_factor


def _with_odds_times(chances: Array, factor: float) -> Array:
    """The probabilities with their odds multiplied by `factor`, which for small ones multiplies the probability."""
    return chances if factor == 1 else factor * chances / (1 + (factor - 1) * chances)

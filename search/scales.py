"""How large a search's populations and races are, given what an episode costs."""

import math
from typing import NamedTuple

from formulasmith.evaluate.core.scorer import Scorer

FULL_SCORE = 0.0008
"""A candidate's full score may take this much work, times the square root of the work at which the round ends."""
FIRST_ROUND_WORK = 2.0
_NOISY = 0.3
_RESOLUTION = 0.01
"""The share of a score below which a noisy problem's formulas are not worth telling apart."""
_FULL_SCORES_A_ROUND = 400


class Scale(NamedTuple):
    """The sizes and budget shares of a search."""

    islands: int
    """The number of populations that evolve apart. A single one settles early on the first family that it meets."""
    capacity: int
    """The most members on one island."""
    brood: int
    """How many offspring are proposed and raced together."""
    full_score: int
    """The fewest episodes in a full score in the early rounds, as a multiple of `Scorer.fewest_episodes`."""
    validation_share: float = 0.05
    baselines_share: float = 0.06


SCALES = {
    3e-4: Scale(4, 120, 400, 4),
    2e-3: Scale(2, 32, 150, 16, validation_share=0.1),
    2e-2: Scale(1, 24, 40, 4, validation_share=0.1),
    0.1: Scale(1, 16, 12, 4, validation_share=0.1),
    math.inf: Scale(1, 12, 6, 1, validation_share=0.1),
}
"""The scales, each under the limit on `first_stage_seconds` below which it applies."""


def first_stage_seconds(scorer: Scorer) -> float:
    """The work that one candidate takes for the fewest episodes, which is about a race's first stage."""
    return scorer.fewest_episodes * scorer.task.cost()


def scale_for(scorer: Scorer) -> Scale:
    """The scale that suits the cost and the noise of a problem's episodes.

    Only a user's own problem has a measured noise. Such problems are rugged, and repay trying many formulas
    briefly.
    """
    first_stage, noise = first_stage_seconds(scorer), scorer.task.batching.noise
    scale = next(scale for limit, scale in SCALES.items() if first_stage < limit)
    if noise is None:
        return scale
    scale = scale._replace(full_score=min(scale.full_score, 2), baselines_share=0.1)
    if first_stage >= 2e-2:
        return scale
    if noise > _NOISY:
        return scale._replace(islands=1, capacity=30, brood=100, validation_share=0.12)
    return scale._replace(islands=3, capacity=40, brood=150)


def full_score_episodes(scorer: Scorer, scale: Scale, round_number: int) -> float:
    """How many episodes a candidate plays in that round if it completes the race."""
    work, noise = FIRST_ROUND_WORK * 2**round_number, scorer.task.batching.noise
    fewest = scorer.fewest_episodes * scale.full_score * max(1, 2 ** (round_number / 2 - 1))
    count = max(full_score_seconds(round_number) / scorer.task.cost(), fewest)
    if noise is None:
        return float(count)
    return float(
        max(count, min(work / _FULL_SCORES_A_ROUND / scorer.task.cost(), (noise / _RESOLUTION) ** 2))
    )


def full_score_seconds(round_number: int) -> float:
    return FULL_SCORE * math.sqrt(FIRST_ROUND_WORK * 2**round_number)

"""Which row of a run's table to use."""

from collections.abc import Sequence

from formulasmith.evaluate.core.statistics import Estimate

LEAD_GIVEN_UP = 0.08
_SCORE_GIVEN_UP = 0.006
_BENEFIT_OF_DOUBT = 0.5
"""In standard errors. The best of several on validation is usually ahead by about this much through chance."""


def tolerance(best_loss: float, leads: Sequence[float]) -> float:
    """How much worse than the best formula the recommended one may be, given its leads over the best baseline
    and the median one.

    It is a small share of the first lead. A baseline that is level with the best formula, such as a Gittins
    index, would leave nothing to give up. So the other lead counts too, up to a small share of the score.
    """
    least, *larger = sorted(leads) or [0.0]
    modest = min(LEAD_GIVEN_UP * min(larger, default=0.0), _SCORE_GIVEN_UP * abs(best_loss))
    return max(LEAD_GIVEN_UP * least, modest, 0.0)


def simplest_within(allowed: float, gaps: Sequence[Estimate]) -> int:
    """The last place whose loss exceeds the first's by no more than is allowed. Later places are smaller."""
    return max(
        place for place, gap in enumerate(gaps) if gap.value - _BENEFIT_OF_DOUBT * gap.stderr <= allowed
    )


def clearly_better(allowed: float, leads: Sequence[Estimate]) -> int | None:
    """The place of the first baseline whose lead over the best formula is beyond both chance and what is allowed."""
    return next((place for place, lead in enumerate(leads) if lead.low > 0 and lead.value > allowed), None)

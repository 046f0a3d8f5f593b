"""Which row of a run's table to use."""

from collections.abc import Sequence

from formulasmith.evaluate.core.statistics import Estimate

LEAD_GIVEN_UP = 0.08
_SCORE_GIVEN_UP = 0.006
_BENEFIT_OF_DOUBT = 0.5
"""Standard errors by which a gap is discounted: the best of several usually leads by about this much by chance."""


def tolerance(best_loss: float, leads: Sequence[float]) -> float:
    """How much more loss than the best formula the recommended one may have.

    `leads` are the best formula's leads over the best baseline and the median one. The tolerance is a small share
    of the smaller lead. A baseline that is level with the best formula, such as a Gittins index, would make that
    zero, so the larger lead counts too, up to a small share of the score.
    """
    least, *larger = sorted(leads) or [0.0]
    modest = min(LEAD_GIVEN_UP * min(larger, default=0.0), _SCORE_GIVEN_UP * abs(best_loss))
    return max(LEAD_GIVEN_UP * least, modest, 0.0)


def simplest_within(allowed: float, gaps: Sequence[Estimate]) -> int:
    """The index of the smallest formula whose gap to the best is within `allowed`. Later formulas are smaller."""
    return max(
        place for place, gap in enumerate(gaps) if gap.value - _BENEFIT_OF_DOUBT * gap.stderr <= allowed
    )


def clearly_better(allowed: float, leads: Sequence[Estimate]) -> int | None:
    """The index of the first baseline whose lead over the best formula is significant and above `allowed`, if any."""
    return next((place for place, lead in enumerate(leads) if lead.low > 0 and lead.value > allowed), None)

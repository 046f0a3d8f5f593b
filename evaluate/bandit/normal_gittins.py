"""The finite-horizon Gittins index of a normal posterior, as its lead over the mean in posterior standard deviations.

That lead depends only on the number of rewards, the prior's weight included, and on the pulls that are left.
"""

import functools
import math

import numpy as np
lazy from scipy.special import ndtr

from formulasmith.formulas.interpreter import Array

LEAST_COUNT, COUNTS = -6, 12
"""The grid for the number of rewards is COUNTS successive powers of two, from 2^LEAST_COUNT."""
_SPACING = 0.1
_LEADS = np.arange(-70, 71) * _SPACING
"""The grid for the posterior mean less the payment per pull, in posterior standard deviations."""
_GROWTH = 0.03
"""Between two chances to stop, the number of rewards grows by this fraction, or by one if that is more."""


def leads(ratios: Array) -> Array:
    """The table of leads, with a row for each number of rewards and a column for each (left − 1)/rewards."""
    counts = 2.0 ** np.arange(LEAST_COUNT, LEAST_COUNT + COUNTS)
    return np.array([_leads_at(count, 1 + ratios * count) for count in counts])


def _leads_at(count: float, left: Array) -> Array:
    """The lead after `count` rewards for each of `left`, by backward induction.

    The values are gains over the payment, in units of one reward's standard deviation.
    """
    counts = [count]
    while counts[-1] < count + left.max():
        counts.append(counts[-1] + max(1, _GROWTH * counts[-1]))
    gains = np.zeros((len(left), len(_LEADS)))
    for before, after in zip(counts[-2::-1], counts[:0:-1], strict=True):
        pulls = np.clip(count + left - before, 0, after - before)
        slopes = np.diff(np.maximum(gains, 0)) / _SPACING
        # A piecewise linear value is a sum of hinges, whose expectations are known exactly.
        later = np.einsum("lh,hg->lg", np.diff(slopes, prepend=0), _hinges(round(after / before, 9)))
        gains = pulls[:, None] * _LEADS / math.sqrt(before) + later
    return np.array([-np.interp(0, row, _LEADS) for row in gains])


@functools.lru_cache(maxsize=2)
def _hinges(growth: float) -> Array:
    """The expected excess over each hinge (rows) from each lead (columns), once the count has grown `growth`-fold."""
    # Interpolation already spreads the value, as if by a variance of a sixth of the spacing's square.
    spread = math.sqrt(growth - 1 - _SPACING**2 / 6)
    z = (_LEADS * math.sqrt(growth) - _LEADS[:-1, None]) / spread
    return np.asarray(spread * (z * ndtr(z) + np.exp(-z * z / 2) / math.sqrt(2 * math.pi)))

"""The commented problem file that `init` writes."""

import numpy as np

_FROM_A_PRIOR = """\
# The variants: how many (or a range, such as "2-10"), and where their rates come from.
problem = "bernoulli"            # or "gaussian", for amounts
arms = 4
prior = "uniform(0.02, 0.05)"    # or "beta(2, 50)", "fixed(0.02, 0.03, 0.03, 0.04)"

# To replay past tests instead, replace those three lines with:
# data = "past-tests.csv"        # with the columns experiment, variant, impressions, clicks
"""
_FROM_DATA = """\
# Past tests, with the columns experiment, variant, impressions and clicks. This file is generated.
data = "past-tests.csv"
"""
_PROTOCOL = """\
# columns = { impressions = "Reach", clicks = "Purchases" }    # if yours have other names
# where = { metric = "purchase" }                              # to use only some rows
# cumulative = true              # if the rows are running totals
# encoding = "cp1252"
# shrink = false                 # take the observed rates as the true ones

# One test. A job sets the traffic shares once a period, such as a day.
periods = 14                     # or a range, such as "7-28"
visitors = 500                   # in a period; without this line, each past test has its own
min_share = 0.01                 # no variant ever gets less
after = 0                        # visitors who get the winner once the test is over
# delay = 2                      # conversions arrive this many periods late
# weekday = 0.2                  # all rates swing by 20% in a week
# trend = "-0.2:0.2"             # all rates fall or rise by up to 20% during a test

# For a policy that chooses for each visitor, replace the block above with:
# horizon = 5000                 # visitors in a test, or a range
# batch = 250                    # counts are updated after this many visitors
"""


def files(example: bool) -> tuple[str, dict[str, str]]:
    """The problem file's text, and any data files by name. With `example`, the problem replays 300 generated tests."""
    if not example:
        return _FROM_A_PRIOR + _PROTOCOL, {}
    rng, lines = np.random.default_rng(0), ["experiment,variant,impressions,clicks"]
    for test in range(1, 301):
        rates = rng.uniform(0.02, 0.08) * rng.lognormal(0, 0.3, rng.integers(2, 6))
        visitors = rng.integers(1500, 2500, len(rates))
        counts = zip("ABCDE", visitors, rng.binomial(visitors, rates), strict=False)
        lines += [f"test-{test},{variant},{shown},{clicks}" for variant, shown, clicks in counts]
    return _FROM_DATA + _PROTOCOL, {"past-tests.csv": "\n".join([*lines, ""])}

"""`init`: a commented problem file to start from."""

import os
from pathlib import Path

import numpy as np

from formulasmith.api.files import output_file, write_csv
from formulasmith.errors import FormulasmithError

_FROM_A_PRIOR = """\
# The arms: how many (or a range, such as "2-10"), and where their means come from.
problem = "bernoulli"            # or "gaussian", "truncated-gaussian"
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

# One test.
horizon = 5000                   # visitors, or a range
batch = 250                      # counts are updated after this many visitors
delay = 0                        # a reward arrives this many visitors late
drift = 0                        # how many times the rates move to new values
"""


def init(out: str | os.PathLike[str] = "problem.toml", *, example: bool = False, force: bool = False) -> Path:
    """Write a problem file. With `example`, it replays 300 generated tests, which are written beside it."""
    if Path(out).suffix.lower() != ".toml":
        raise FormulasmithError(f"A problem file's name must end in .toml, and {out} does not.")
    with output_file(out, force) as path:
        if example:
            rng, rows = np.random.default_rng(0), []
            for test in range(1, 301):
                rates = rng.uniform(0.02, 0.08) * rng.lognormal(0, 0.3, rng.integers(2, 6))
                visitors = rng.integers(1500, 2500, len(rates))
                counts = zip("ABCDE", visitors.tolist(), rng.binomial(visitors, rates).tolist(), strict=False)
                rows += [[f"test-{test}", *variant] for variant in counts]
            write_csv(
                path.with_name("past-tests.csv"),
                force,
                ["experiment", "variant", "impressions", "clicks"],
                rows,
            )
        path.write_text((_FROM_DATA if example else _FROM_A_PRIOR) + _PROTOCOL, "utf-8")
    return path

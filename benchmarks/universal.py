"""One formula for many Bernoulli problems: the search for it, and its worst case on problems that it has not seen.

python benchmarks/universal.py search [--seconds 300] [--unknown-horizon]
python benchmarks/universal.py test FORMULA...
"""

import argparse
import itertools
import statistics
import tempfile

from common import header, row

import formulasmith

TRAINING = [
    (2, 100, "uniform(0, 1)"),
    (10, 100, "beta(2, 5)"),
    (20, 1000, "uniform(0, 1)"),
    (5, 1000, "beta(2, 50)"),
    (2, 10_000, "beta(2, 5)"),
    (6, 5000, "beta(8, 300)"),
]
HELD_OUT = list(
    itertools.product(
        (3, 8, 15), (300, 3000), ("beta(0.5, 0.5)", "beta(5, 5)", "beta(3, 100)", "uniform(0.05, 0.15)")
    )
)


def bandit(arms, horizon, prior):
    return formulasmith.problem("bernoulli", arms=arms, horizon=horizon, prior=prior, opening=False)


def search(seconds, unknown_horizon):
    with tempfile.TemporaryDirectory() as folder:
        options = {"max_size": 15, "rising": "total", "forbid": "left" if unknown_horizon else None}
        print(
            formulasmith.discover([bandit(*each) for each in TRAINING], time=seconds, out=folder, **options)
        )


def test(formulas):
    """Print each formula's regret on the held-out problems, as a multiple of Thompson sampling's and of Gittins's."""
    ratios = {}
    for case in HELD_OUT:
        board = formulasmith.score(
            bandit(*case), "thompson", "gittins", *formulas, episodes=3000, precision="single"
        )
        for formula, result in zip(formulas, board.results[2:], strict=True):
            for baseline in board.results[:2]:
                ratios.setdefault((formula, baseline.formula), {})[case] = result.value / baseline.value
    header("formula", "against", "mean", "worst", "its arms, horizon and prior")
    for (formula, baseline), each in ratios.items():
        worst = max(each, key=each.get)
        row(
            f"`{formula}`",
            baseline,
            f"{statistics.mean(each.values()):.2f}",
            f"{each[worst]:.2f}",
            ", ".join(map(str, worst)),
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("action", choices=["search", "test"])
    parser.add_argument("formulas", nargs="*")
    parser.add_argument("--seconds", type=float, default=300)
    parser.add_argument("--unknown-horizon", action="store_true")
    given = parser.parse_args()
    search(given.seconds, given.unknown_horizon) if given.action == "search" else test(given.formulas)

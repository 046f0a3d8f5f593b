"""How well the model of past tests recovers the truth from generated logs.

Each figure is the even split's regret under the fitted model, divided by its true regret.
"""

import numpy as np
import pandas as pd
from common import header, row

import formulasmith

SEEDS = 8


def log(rng, effect, count=200, visitors=lambda rng: 2000, rate=0.05, giants=0, refunds=None):
    """Generate a log of tests with two to four variants. Return it, and the even split's true regret per visitor.

    `giants` is the number of extra tests with 20 million visitors a variant and an effect of 0.2%.
    """
    rows, losses = [], []
    for test in range(count + giants):
        n = visitors(rng) if test < count else 20_000_000
        size = effect(rng) if test < count else 0.002
        rates = np.minimum(rate * rng.lognormal(0, 0.4) * rng.lognormal(0, size, rng.integers(2, 5)), 0.9)
        for arm, sales in enumerate(rng.binomial(n, rates)):
            outcome = {"clicks": sales}
            if refunds is not None:
                amounts = rng.lognormal(-0.32, 0.8, sales) * rng.choice(
                    [-1, 1], sales, p=[refunds, 1 - refunds]
                )
                outcome = {"sum": amounts.sum(), "squares": (amounts**2).sum()}
            rows.append({"test": test, "arm": arm, "users": n, **outcome})
        losses.append((rates.max() - rates.mean()) * (1 - 2 * (refunds or 0)))
    return pd.DataFrame(rows), np.mean(losses)


LOGS = {
    "Effects of 30%": {"effect": lambda rng: 0.3},
    "The same, with one giant": {"effect": lambda rng: 0.3, "giants": 1},
    "Effects of 12%, with 100 giants": {"effect": lambda rng: 0.12, "giants": 100},
    "300 to a million visitors": {
        "effect": lambda rng: 0.15,
        "visitors": lambda rng: int(10 ** rng.uniform(2.5, 6)),
    },
    "Nine in ten without effect": {
        "effect": lambda rng: 0.5 * (rng.random() < 0.1),
        "visitors": lambda rng: 5000,
    },
    "Nine in ten with an effect of 2%": {
        "effect": lambda rng: 0.5 if rng.random() < 0.1 else 0.02,
        "visitors": lambda rng: 5000,
    },
    "600 tests with two clicks a variant": {"effect": lambda rng: 0.5, "rate": 0.001, "count": 600},
    "Revenue with 10% refunds": {"effect": lambda rng: 0.3, "refunds": 0.1},
    "25 sales a variant, 20% refunds": {
        "effect": lambda rng: 0.3,
        "refunds": 0.2,
        "visitors": lambda rng: 500,
    },
}

if __name__ == "__main__":
    header("log", "mean", "least", "greatest")
    for name, settings in LOGS.items():
        shares = []
        for seed in range(SEEDS):
            table, loss = log(np.random.default_rng(seed), **settings)
            columns = {"sum": "sum"} if "sum" in table else {}
            found = formulasmith.score(table, "even-split", horizon=120, columns=columns, episodes=20_000)
            shares.append(found[0].value / (120 * loss))
        row(name, *(f"{figure(shares):.2f}" for figure in (np.mean, min, max)))

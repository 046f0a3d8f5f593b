"""The bandit tables of Damien Ernst's 2011 talk, "Learning for exploration-exploitation in reinforcement learning".

Other modules cite this talk as Ernst (2011).
"""

import math
from collections.abc import Sequence
from typing import Any

from formulasmith.api.scores import tune
from formulasmith.evaluate.core.episodes import Episodes
from formulasmith.evaluate.core.scorer import Scorer
from formulasmith.evaluate.core.statistics import estimate
from formulasmith.evaluate.problems import problem
from formulasmith.studies.comparison import Cell, Reproduction, Request

HORIZONS = (10, 100, 1000)
_AUTHORS_EPISODES = 10_000
_EPISODES = 100_000

Figures = tuple[float, float, float]
"""A policy's published regret at each of `HORIZONS`."""

DEFAULT: dict[str, Figures] = {
    "ucb1": (1.07, 5.57, 20.1),
    "ucb1-tuned": (0.75, 2.28, 5.43),
    "ucb1-normal": (1.71, 13.1, 31.7),
    "ucb2": (0.97, 3.13, 7.26),
    "ucb-v": (1.45, 8.59, 25.5),
    "epsilon-n-greedy": (1.07, 3.21, 11.5),
}
# Each baseline appears as Ernst (2011) tuned it for each horizon, with its regrets on Bernoulli and Gaussian arms.
TUNED: dict[str, tuple[Figures, Figures]] = {
    "ucb1(c=0.170)": ((0.74, 2.05, 4.85), (1.05, 6.05, 32.1)),
    "ucb1(c=0.173)": ((0.74, 2.05, 4.84), (1.05, 6.06, 32.3)),
    "ucb1(c=0.187)": ((0.74, 2.08, 4.91), (1.05, 6.17, 33.0)),
    "ucb2(alpha=0.0316)": ((0.97, 3.15, 7.39), (1.28, 7.91, 40.5)),
    "ucb2(alpha=0.000749)": ((0.97, 3.12, 7.26), (1.33, 8.14, 40.4)),
    "ucb2(alpha=0.00398)": ((0.97, 3.13, 7.25), (1.28, 7.89, 40.0)),
    "ucb-v(c=1.542, zeta=0.0631)": ((0.75, 2.36, 5.15), (1.01, 5.75, 26.8)),
    "ucb-v(c=1.681, zeta=0.0347)": ((0.75, 2.28, 7.07), (1.01, 5.30, 27.4)),
    "ucb-v(c=1.304, zeta=0.0852)": ((0.77, 2.43, 5.14), (1.13, 5.99, 27.5)),
    "epsilon-n-greedy(c=0.0499, d=1.505)": ((0.79, 3.86, 32.5), (1.01, 7.31, 67.57)),
    "epsilon-n-greedy(c=1.096, d=1.349)": ((0.95, 3.19, 14.8), (1.12, 6.38, 46.6)),
    "epsilon-n-greedy(c=0.845, d=0.738)": ((1.23, 3.48, 9.93), (1.32, 6.28, 37.7)),
}
# These are the learned POWER-2 policy's regrets on Bernoulli and Gaussian arms, by its training horizon.
LEARNED: dict[int, tuple[Figures, Figures]] = {
    10: ((0.72, 2.37, 15.7), (0.97, 6.16, 55.5)),
    100: ((0.76, 1.82, 5.81), (1.05, 5.03, 29.6)),
    1000: ((0.83, 2.07, 3.95), (1.12, 5.61, 27.3)),
}

_LEARNED_NOTE = (
    "POWER-2 is trained anew here. Its weights are not the authors', and training pins its regret only on "
    "Bernoulli arms at its own horizon, so its other cells need not match."
)
_GAUSSIAN_NOTE = (
    "The authors counted regret against each arm's mean before its rewards were cut to [0, 1]. "
    "Cutting moves the mean, and reorders the arms in one problem in seven, "
    "so even a perfect player is charged about 15.5 at T = 1000. "
    "True regret counts against the mean of the rewards that are really paid."
)
_MISPRINT_NOTE = (
    "The 1.01 of ucb-v(c=1.542, zeta=0.0631) at T = 10 looks like a misprint. Its bonus lies between those of "
    "the next two rows and much nearer the last, whose figures are 1.01 and 1.13, and its other cells match."
)


def _table(
    title: str,
    built_in: str,
    rows: dict[str, tuple[str, Figures | None]],
    request: Request,
    **settings: bool,
) -> list[Cell]:
    """Score each row at each horizon. `rows` maps a label to the policy's text and its published regrets, if any."""
    cells = []
    episodes = Episodes(request.seed, "test", 0, request.episodes or _EPISODES)
    for column, horizon in enumerate(HORIZONS):
        task = problem(built_in, horizon=horizon, **settings)
        with Scorer(task, workers=request.workers) as scorer:
            for label, (text, published) in rows.items():
                request.show(f"{title}: {label}, T = {horizon}")
                policy = task.policy(text)
                ours = estimate(scorer.losses([policy], episodes, "double").values[0])
                # The authors used no variance reduction, so their standard error is estimated without it.
                plain = task.play([policy], episodes._replace(stop=min(episodes.stop, 8192)), "double", False)
                theirs = float(plain.values.std()) / math.sqrt(_AUTHORS_EPISODES)
                cells.append(
                    Cell(
                        title,
                        label,
                        f"T = {horizon}",
                        published and published[column],
                        ours.value,
                        ours.stderr,
                        theirs,
                    )
                )
    return cells


def tables(wanted: Sequence[str], request: Request) -> Reproduction:
    """Reproduce the `wanted` tables: "default", "tuned" or "gaussian". POWER-2 is trained first unless effort is 0."""
    learned = {}
    for horizon in LEARNED if request.effort != 0 else ():
        request.show(f"training POWER-2 for T = {horizon}")
        settings: dict[str, Any] = {
            "effort": request.effort,
            "seed": request.seed,
            "workers": request.workers,
        }
        learned[horizon] = tune(
            "bernoulli", "power-2", horizon=horizon, episodes=2, progress=False, **settings
        )[0].formula

    def with_learned(published: dict[str, Figures], side: int) -> dict[str, tuple[str, Figures | None]]:
        rows: dict[str, tuple[str, Figures | None]] = {
            text: (text, figures) for text, figures in published.items()
        }
        return rows | {
            f"power-2 for T = {horizon}": (text, LEARNED[horizon][side]) for horizon, text in learned.items()
        }

    cells, notes = [], [_LEARNED_NOTE] * bool(learned)
    if "default" in wanted:
        cells += _table("Bernoulli arms, default parameters", "bernoulli", with_learned(DEFAULT, 0), request)
    if "tuned" in wanted:
        rows = with_learned({text: both[0] for text, both in TUNED.items()}, 0)
        cells += _table("Bernoulli arms, Ernst's tuned parameters", "bernoulli", rows, request)
    if "gaussian" in wanted:
        rows = with_learned({text: both[1] for text, both in TUNED.items()}, 1)
        cells += _table(
            "Truncated Gaussian arms, the authors' convention",
            "truncated-gaussian",
            rows,
            request,
            regret_before_cut=True,
        )
        rows = {label: (text, None) for label, (text, _) in rows.items()}
        cells += _table("Truncated Gaussian arms, true regret", "truncated-gaussian", rows, request)
        notes += [_GAUSSIAN_NOTE, _MISPRINT_NOTE]
    return Reproduction(cells, notes)

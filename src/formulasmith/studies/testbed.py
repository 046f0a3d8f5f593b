"""The ten-armed testbed: figure 1 of Bouzy's notes (2014), after Sutton and Barto (1998)."""

from formulasmith.api.scores import curves
from formulasmith.studies.comparison import Cell, Reproduction, Request
lazy from formulasmith.api import plots

# Each epsilon has its mean reward and its percentage of best-arm pulls near step 1000. The figure gives no numbers,
# so these were read off a public replication, to ±0.02 and ±2 points.
PUBLISHED = {0.0: (1.04, 37), 0.01: (1.31, 60), 0.1: (1.38, 80)}
_LAST_STEPS = 20


def figure(request: Request) -> Reproduction:
    labels = [f"epsilon-greedy(epsilon={epsilon:g})" for epsilon in PUBLISHED]
    episodes = request.episodes or 20_000
    found = curves("testbed", labels, episodes=episodes, seed=request.seed)
    title, cells = "Ten Gaussian arms, near step 1000", []
    for row, (reward, best_arm) in enumerate(PUBLISHED.values()):
        share = float(found.best_arm[row, -_LAST_STEPS:].mean())
        error = (share * (1 - share) / episodes) ** 0.5
        cells.append(
            Cell(
                title,
                labels[row],
                "reward",
                reward,
                float(found.reward[row, -_LAST_STEPS:].mean()),
                0.0,
                0.01,
            )
        )
        cells.append(Cell(title, labels[row], "best arm, %", best_arm, 100 * share, 100 * error, 1.0))
    note = "Add --out testbed.png for the figure."
    if request.out is not None:
        plots.save(
            plots.over_time(found, [f"ε = {epsilon:g}" for epsilon in PUBLISHED], "reward"),
            request.out,
            request.force,
        )
        note = f"Wrote the figure to {request.out}."
    return Reproduction(cells, [note])

"""The table of Castronovo, Maes, Fonteneau and Ernst (2012), on random MDPs."""

from formulasmith.api.scores import score
from formulasmith.studies.comparison import Cell, Reproduction, Request

_AUTHORS_EPISODES = 2000
_SWEEPS = 2
# Each row has a policy, its published return, and whether that matches only when planning stops after `_SWEEPS`.
_ROWS = {
    "Optimal": ("optimal", 65.3, False),
    "Random": ("random", 10.1, False),
    "R-max, m = 1": ("r-max-frozen", 27.7, False),
    "Greedy, and ε-greedy with ε tuned to 0": ("Q", 20.0, True),
    "n*Q - n": ("n*Q - n", 30.3, True),
    "max(1, n*Q)": ("max(1, n*Q)", 22.6, True),
    "min(discount, Q - V)": ("min(discount, Q - V)", 19.4, True),
    "min(mean, Q - V)": ("min(mean, Q - V)", 19.4, True),
}
_NOTES = (
    f"The formulas come near only if the agent plans by {_SWEEPS} in-place sweeps from zero (--sweeps {_SWEEPS}). "
    "With converged values the published winner does no better than greedy.",
    "The authors do not say how far they planned. Two sweeps is the nearest fit, and runs 2 to 7% high. "
    "A plain simulator of the same protocol agrees with ours.",
    "The published R-max stops learning a pair after its first sample. One that keeps learning is `r-max`.",
)


def table(request: Request) -> Reproduction:
    cells, episodes = [], request.episodes or 4000
    for label, (policy, published, shallow) in _ROWS.items():
        for sweeps in (0, _SWEEPS) if shallow else (0,):
            request.show(label)
            found = score(
                "random-mdp",
                policy,
                sweeps=sweeps,
                episodes=episodes,
                seed=request.seed,
                workers=request.workers,
            )[0]
            theirs = found.stderr * (episodes / _AUTHORS_EPISODES) ** 0.5
            column, target = (
                f"{sweeps} sweeps" if sweeps else "converged",
                published if bool(sweeps) == shallow else None,
            )
            cells.append(
                Cell(
                    "Return on random MDPs of 20 states and 5 actions",
                    label,
                    column,
                    target,
                    found.value,
                    found.stderr,
                    theirs,
                )
            )
    return Reproduction(cells, _NOTES)

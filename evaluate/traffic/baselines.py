"""The rules that experiment platforms use, and the strongest others that we know."""

from formulasmith.evaluate.core.policies import Family, Parameter, baseline
from formulasmith.formulas.printing import rounded


def baselines(typical_gap: float) -> list[Family]:
    gamma = Parameter(rounded(30 / (typical_gap or 1), 2), low=1e-12, high=1e18)
    return [
        baseline("thompson", "0", "thompson"),
        baseline("tempered-thompson", "0", "thompson", temper=Parameter(0.5, low=0.01, high=100)),
        baseline("top-two", "0", "top_two", fewest=Parameter(100, "fixed")),
        baseline("inverse-gap", "0", "inverse_gap", gamma=gamma),
        baseline("exploration-sampling", "0", "exploration_sampling"),
        baseline("sequential-halving", "0", "sequential_halving"),
        baseline("all-to-leader", "0", "all_to_leader"),
        baseline("even-split", "0"),
    ]

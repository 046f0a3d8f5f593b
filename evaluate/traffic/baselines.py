"""The baselines for traffic weights: the rules that experiment platforms use, and the strongest others we know."""

from formulasmith.evaluate.core.policies import Family, Parameter, baseline
from formulasmith.formulas.printing import rounded

MEANINGS = {
    "thompson": "Thompson sampling: each variant's share is its probability of being best.",
    "tempered-thompson": "Thompson sampling with each posterior's standard deviation multiplied by `temper`.",
    "top-two": "Shares follow the probability of being best or second, once all have `fewest` visitors.",
    "inverse-gap": "A variant that is behind gets 1/(K + gamma*gap), and the leader gets the rest.",
    "exploration-sampling": "Shares follow p(1 - p), where p is the probability of being best.",
    "sequential-halving": "Splits evenly, and drops the worse half of the variants after each stage.",
    "all-to-leader": "Gives all traffic to the variant with the best mean.",
    "even-split": "The classic A/B test, with equal shares throughout.",
}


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

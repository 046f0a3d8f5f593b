"""The textbook ways to explore a finite MDP."""

from dataclasses import replace

from formulasmith.evaluate.core.policies import Family, Parameter, baseline
from formulasmith.evaluate.mdp import families
from formulasmith.formulas.formula import parse
lazy from formulasmith.evaluate.mdp.problem import MdpTask

MEANINGS = {
    "random": "Takes a uniformly random action.",
    "greedy": "Takes the best action in its estimated model.",
    "epsilon-greedy": "Takes a random action with probability epsilon, and otherwise the greedy one.",
    "softmax": "Boltzmann exploration on the estimated values, at temperature tau.",
    "r-max": "R-max: an action is worth `value` until it has been tried m times in that state.",
    "r-max-frozen": "R-max that stops learning about an action after those m samples.",
    "beb": "Bayesian exploration bonus of beta/(1 + counts), with ties going to the first action.",
    "beb-random-ties": "The same bonus, with ties broken at random.",
    "posterior-sampling": "Follows an MDP drawn from the posterior, and draws again every `period` steps.",
    "optimal": "Knows the true MDP, and takes its best action.",
    "published": "The best formula that Castronovo and others report for this problem.",
}


def baselines(task: MdpTask) -> list[Family]:
    q = "Q_mean" if task.arrays.knows_rewards else "Q"
    reach = task.arrays.reward_bound or 1.0
    optimism = Parameter(task.value_bound, "log" if task.value_bound else "linear", -1e18, 1e18)
    optimistic = parse("Q_opt(value)", task.variables, strict=False)
    with_bonus = parse("Q_bonus(beta)", task.variables, strict=False)
    visits = Parameter(1, "count", 1, 1_000_000)
    any_formula = [
        baseline("epsilon-greedy", q, "epsilon", epsilon=Parameter(0.1, high=1)),
        baseline("softmax", q, "softmax", tau=Parameter(0.1 * reach, low=1e-12)),
    ]
    listed = [
        baseline("random", "0"),
        baseline("greedy", q),
        *(replace(family, plays_any_formula=True) for family in any_formula),
        replace(baseline("r-max", optimistic, "known", value=optimism, m=visits), greedy_at={"m": 1}),
        baseline("r-max-frozen", optimistic, "frozen", value=optimism, m=visits),
        baseline("beb", with_bonus, "lowest", beta=Parameter(reach)),
        baseline("beb-random-ties", with_bonus, beta=Parameter(reach)),
        baseline(
            "posterior-sampling",
            "Q_mean",
            "sampled",
            period=Parameter(round(min(0.5 / (1 - task.discount), 50)), "fixed", 1),
        ),
        baseline("optimal", "0", "oracle"),
    ]
    if isinstance(task.world, str):
        listed.append(baseline("published", families.PUBLISHED[task.world, task.prior]))
    return listed

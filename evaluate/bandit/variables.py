"""The variables of a bandit formula."""

from collections.abc import Mapping

from formulasmith.evaluate.bandit.baselines import Belief
from formulasmith.formulas.formula import Formula, parse
from formulasmith.formulas.variables import Variables, by_name, in_paper_notation

_MEANINGS = {
    "mean": "The mean of the arm's rewards so far.",
    "std": "The standard deviation of the arm's rewards so far.",
    "n": "The number of rewards that the arm has given.",
    "t": "The number of pulls made on all arms.",
    "left": "The number of pulls that remain.",
    "arms": "The number of arms.",
    "total": "The sum of the arm's rewards.",
    "pending": "The number of the arm's pulls that still await a reward.",
    "recent_mean": "The arm's mean, with old rewards forgotten.",
    "recent_n": "The arm's count, with old rewards forgotten.",
    "best_other": "The highest sample mean among the other arms.",
    "post_mean": "The posterior mean of the arm's true mean.",
    "post_std": "The posterior standard deviation of the arm's true mean.",
}


def posterior_moments(belief: Belief, rewards: str) -> dict[str, Formula]:
    """`post_mean` and `post_std` as formulas of the arm's counts, under the conjugate prior."""
    total, weight = belief.prior(rewards)
    mean = "((total + a)/(n + w))"
    deviation = f"sqrt({mean}*(1 - {mean})/(n + v))" if rewards == "bernoulli" else "s/sqrt(n + w)"
    numbers = {"a": total, "w": weight, "v": weight + 1, "s": belief.noise}
    return {"post_mean": parse(mean).substitute(numbers), "post_std": parse(deviation).substitute(numbers)}


def bandit_variables(moments: Mapping[str, Formula], has_sample_mean: bool) -> Variables:
    """Each variable with its meaning and, where it has one, its expression in the other variables."""
    identities = {"total": "mean*n"} if has_sample_mean else {}
    identities |= {name: str(formula) for name, formula in moments.items()}
    return by_name(
        *(
            in_paper_notation(name, meaning, name in ("n", "t"), identities.get(name, ""))
            for name, meaning in _MEANINGS.items()
        )
    )

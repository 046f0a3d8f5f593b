"""The textbook bandit policies."""

import functools
import itertools
from dataclasses import replace
from typing import NamedTuple

from formulasmith.evaluate.bandit.information import MOST_ARMS
from formulasmith.evaluate.bandit.priors import matching_beta
from formulasmith.evaluate.core.policies import GREEDY, OPTIMAL, Family, Parameter, baseline, free
from formulasmith.formulas.formula import Formula, parse
from formulasmith.formulas.operators import ADD, MUL

MEANINGS = {
    "greedy": "Pulls the arm with the best sample mean.",
    "even-split": "Pulls the arms in turn, as a classic A/B test does.",
    "ucb1": "The upper confidence bound UCB1.",
    "ucb1-tuned": "UCB1 with a bound on each arm's variance.",
    "ucb1-normal": "UCB1 for Gaussian rewards of unknown variance, with forced exploration.",
    "ucb2": "An upper confidence bound that plays an arm for epochs of growing length.",
    "ucb-v": "An upper confidence bound from the empirical Bernstein inequality.",
    "moss": "The minimax-optimal upper confidence bound, which knows the horizon.",
    "kl-ucb": "An upper confidence bound from the Kullback-Leibler divergence.",
    "thompson": "Thompson sampling from the problem's prior.",
    "bayes-ucb": "Pulls the arm with the highest posterior quantile at level 1 - 1/t.",
    "gittins": "The finite-horizon Gittins index, which is the strongest when the prior is right.",
    "approximate-gittins": "Lattimore's closed form for the Gaussian Gittins index.",
    "optimistic-gittins": "A one-step approximation of the Gittins index that needs no horizon.",
    "knowledge-gradient": "Adds to the posterior mean what one more reward would teach.",
    "imed": "The indexed minimum empirical divergence rule.",
    "information-directed": "Information-directed sampling, which weighs regret against information.",
    "top-two": "Top-two Thompson sampling, for finding the best arm.",
    "sequential-halving": "Drops the worse half of the arms after each stage, for finding the best arm.",
    "epsilon-greedy": "Pulls a random arm with probability epsilon.",
    "epsilon-n-greedy": "Pulls a random arm with a probability that falls as 1/t.",
    "softmax": "Boltzmann exploration on the sample means, at temperature tau.",
    "proportional": "Pulls each arm in proportion to its sample mean.",
    "power-1": "A polynomial index with 16 weights, for `tune`.",
    "power-2": "A polynomial index with 81 weights, for `tune`.",
    "optimal": "The Bayes-optimal policy. It is scored only exactly, on two Bernoulli arms.",
}
TEXTBOOK = ("greedy", "ucb1", "ucb1-tuned", "ucb-v", "moss", "kl-ucb", "epsilon-n-greedy", "thompson")
FOR_THE_BEST_ARM = ("top-two", "sequential-halving", "even-split")
_NEED_A_REWARD = ("ucb1", "ucb1-tuned", "ucb2", "ucb-v", "moss", "power-1", "power-2")
_NORMAL_GITTINS = (
    "(total + weight*centre)/(n + weight) + noise*sqrt(2*log(max(1, left/4/"
    "max(log(left)*sqrt(log(left)), (n + weight)*sqrt(log(max(left/(n + weight), 2.718))))))/(n + weight))"
)
"""Lattimore's (2016) approximation of the Gaussian Gittins index, with the prior counted as `weight` rewards."""


class Belief(NamedTuple):
    """What the Bayesian baselines are told about a problem."""

    mean: float
    variance: float
    """The variance of the arms' true means, whose average is `mean`."""
    noise: float
    """The standard deviation of a reward around its arm's mean."""

    def prior(self, rewards: str) -> tuple[float, float]:
        """The conjugate prior with these moments, as a sum of rewards and their number."""
        if rewards == "bernoulli":
            a, b = matching_beta(self.mean, self.variance)
            return a, a + b
        weight = self.noise**2 / (self.variance or self.noise**2)
        return self.mean * weight, weight


@functools.cache
def _power(degree: int) -> Family:
    """The polynomial index of Ernst (2011) in √ln t, 1/√n, the mean and the standard deviation, in Horner's form."""
    features = [parse(text) for text in ("sqrt(log(t))", "inv(sqrt(n))", "mean", "std")]

    def polynomial(powers: str) -> Formula:
        if len(powers) == len(features):
            return Formula.of(f"w{powers}")
        terms = [polynomial(powers + str(power)) for power in range(degree, -1, -1)]
        feature = features[len(powers)]
        return functools.reduce(lambda high, low: Formula.of(ADD, low, Formula.of(MUL, feature, high)), terms)

    names = ("w" + "".join(map(str, powers)) for powers in itertools.product(range(degree + 1), repeat=4))
    return Family(polynomial(""), dict.fromkeys(names, free(0.0, "linear")), name=f"power-{degree}")


def _unplayed_first(family: Family) -> Family:
    """Give an arm without rewards a huge index, since a confidence bound's formula is undefined there."""
    guarded = family.formula.substitute({"n": parse("max(n, 1)"), "t": parse("max(t, 1)")})
    return replace(family, formula=Formula.of(ADD, guarded, parse("1e30*max(1 - n, 0)")))


def baselines(
    belief: Belief, rewards: str, lowest_reward: float, highest_reward: float, opening: bool, most_arms: int
) -> list[Family]:
    positive = functools.partial(Parameter, low=1e-12)
    if rewards == "bernoulli":
        a, b = matching_beta(belief.mean, belief.variance)
        model, estimate = "beta", "mean"
        prior = {"a": positive(a, "fixed"), "b": positive(b, "fixed")}
    else:
        model, estimate = "normal", "(total + weight*centre)/(n + weight)"
        prior = {
            "centre": Parameter(belief.mean, "fixed", -1e12),
            "weight": positive(belief.prior(rewards)[1], "fixed"),
            "noise": positive(belief.noise, "fixed"),
        }
    if rewards == "bernoulli":
        imed, approximations = baseline("imed", "mean", "imed"), []
    else:
        imed = baseline("imed", "mean", "imed", noise=prior["noise"])
        approximations = [baseline("approximate-gittins", _NORMAL_GITTINS, GREEDY, **prior)]
    information = baseline("information-directed", "mean", "information", **prior)
    if most_arms > MOST_ARMS:
        information = replace(information, unsuited=f"is too slow for more than {MOST_ARMS} arms")
    kl_ucb = baseline("kl-ucb", "mean", "kl", c=Parameter(0.0, "linear", -100, 100))
    if lowest_reward < 0 or highest_reward > 1:
        kl_ucb = replace(kl_ucb, unsuited="needs rewards between 0 and 1")
    any_formula = [
        baseline("epsilon-greedy", "mean", "epsilon", epsilon=Parameter(0.1, high=1)),
        baseline("epsilon-n-greedy", "mean", "falling-epsilon", c=Parameter(1.0), d=positive(1.0)),
        baseline("softmax", "mean", "softmax", tau=positive(0.1)),
        replace(
            baseline("proportional", "mean", "proportional"),
            unsuited="needs rewards that are never negative" if lowest_reward < 0 else "",
        ),
    ]
    listed = [
        baseline("greedy", "mean"),
        baseline("even-split", "-(n + pending)"),
        baseline("ucb1", "mean + sqrt(c*log(t)/n)", c=Parameter(2.0)),
        baseline(
            "ucb1-tuned", "mean + sqrt(c*log(t)/n*min(0.25, std^2 + sqrt(2*log(t)/n)))", c=Parameter(1.0)
        ),
        baseline(
            "ucb1-normal",
            "mean + sqrt(c*std^2*log(max(t - 1, 1))/max(n - 1, 1))",
            "forced",
            c=Parameter(16.0),
        ),
        baseline(
            "ucb2",
            "mean + sqrt((1 + alpha)*(1 + log(t/n))/(2*n))",
            "epochs",
            alpha=Parameter(0.001, low=1e-6, high=1),
        ),
        baseline(
            "ucb-v",
            "mean + sqrt(2*zeta*log(t)*std^2/n) + 3*c*zeta*log(t)/n",
            c=Parameter(1.0),
            zeta=Parameter(1.0),
        ),
        baseline("moss", "mean + sqrt(c*max(0, log((t + left)/(arms*n)))/n)", c=Parameter(1.0)),
        kl_ucb,
        baseline("thompson", estimate, f"{model}-draw", **prior),
        baseline("bayes-ucb", estimate, f"{model}-quantile", **prior),
        # The formula is a placeholder. The exact scorer overwrites its values, so they need a row of their own.
        baseline("gittins", "n + left", "gittins", **prior),
        *approximations,
        baseline("optimistic-gittins", "mean", "optimistic-gittins", **prior),
        baseline("knowledge-gradient", "mean", "knowledge-gradient", **prior),
        imed,
        information,
        baseline("top-two", "mean", "top-two", **prior),
        baseline("sequential-halving", "-(n + pending)", "halving"),
        *(replace(family, plays_any_formula=True) for family in any_formula),
        _power(1),
        _power(2),
        baseline("optimal", "mean", OPTIMAL),
    ]
    return [
        _unplayed_first(family) if family.name in _NEED_A_REWARD and not opening else family
        for family in listed
    ]

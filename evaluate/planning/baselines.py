"""The textbook scores for the nodes of a look-ahead tree."""

import functools
import math

import numpy as np

from formulasmith.evaluate.core.policies import Family, Parameter, baseline, free
from formulasmith.evaluate.planning import dynamics
from formulasmith.formulas.formula import Formula, parse
from formulasmith.formulas.operators import ADD, MUL
lazy from formulasmith.evaluate.planning.look_ahead import LookAhead

MEANINGS = {
    "mindepth": "Expands the shallowest node, as breadth-first search does.",
    "greedy1": "Expands the node with the highest last reward.",
    "greedy2": "Expands the node with the highest discounted sum of rewards.",
    "greedy-disc": "Expands the node with the highest discounted last reward.",
    "optimistic": "Optimistic planning: assumes that every later step pays `bound`.",
    "linear": "A linear function of the scaled state, its products with depth, and those with reward.",
    "linear-raw": "The same function of the unscaled state.",
    "greedy": "Descends to the child with the highest mean return.",
    "uct": "UCT, which descends by the UCB1 index.",
}


def _features(task: LookAhead) -> dict[str, str]:
    """The text of a feature for each variable, scaled to about 1, because very unequal scales defeat an optimiser."""
    names = (*task.world.state_names, *task.world.extras, "reward")
    if task.world.code == dynamics.HIV:
        return {name: f"log(max({name}, 1))" for name in names}
    if task.world.code == dynamics.DOUBLE_INTEGRATOR:
        return {name: name for name in names}
    features, states = {}, task.probes(48, 0).states
    for name in names:
        values, text = states[name], name
        if name == "reward":
            values, text = values - task.world.reward_floor, _reward_above_floor(task)
        low, high = np.quantile(np.abs(values), [0.05, 0.95])
        if values.min() >= 0 and 0 < 1000 * low < high:
            features[name] = f"log(max({text}/{low:.1g}, 1))"
        else:
            features[name] = f"{text}/{high or 1:.1g}"
    return features


def _reward_above_floor(task: LookAhead) -> str:
    return f"(reward + {-task.world.reward_floor:.6g})" if task.world.reward_floor else "reward"


def _linear(task: LookAhead, name: str, features: dict[str, str]) -> Family:
    """The linear score of Ernst (2011): weights on x, on depth·x and on reward·x, for each state feature x."""
    parsed = {variable: parse(text, task.variables) for variable, text in features.items()}
    factors = {"w": None, "wd": Formula.of("depth"), "wr": parsed.pop("reward")}
    groups, gap = [], "_"
    while any(f"{prefix}{gap}{x}" in parsed for prefix in factors for x in parsed):
        gap += "_"  # A state may have a weight's name.
    for prefix, factor in factors.items():
        terms = [Formula.of(MUL, Formula.of(f"{prefix}{gap}{x}"), feature) for x, feature in parsed.items()]
        group = functools.reduce(lambda a, b: Formula.of(ADD, a, b), terms)
        groups.append(group if factor is None else Formula.of(MUL, factor, group))
    weights = {f"{prefix}{gap}{x}": free(0.0, "linear") for prefix in factors for x in parsed}
    return Family(Formula.of(ADD, Formula.of(ADD, *groups[:2]), groups[2]), weights, name=name)


def look_ahead_baselines(task: LookAhead) -> list[Family]:
    """The baselines for a look-ahead problem.

    If rewards can be negative, scores that multiply a reward measure it from the reward floor, so that its sign
    cannot flip them. The exception is `linear-raw`, which uses every variable as it is.
    """
    world, features, floor = task.world, _features(task), task.world.reward_floor
    bound = world.reward_bound
    if bound is None:
        highest = world.survey.highest_reward if world.survey else -math.inf
        bound = max(float(task.probes(48, 0).states["reward"].max()), highest)
    future = f"discount/{1 - world.discount!r}" if world.discount < 1 else f"({task.steps} - depth)"
    optimism = Parameter(bound, "log" if bound > floor else "linear", -1e18, 1e18, origin=floor)
    return [
        baseline("mindepth", "-depth"),
        baseline("greedy1", "reward"),
        baseline("greedy2", "gain"),
        baseline("greedy-disc", f"discount*{_reward_above_floor(task)}"),
        baseline("optimistic", f"gain + bound*{future}", bound=optimism),
        _linear(task, "linear", features),
        _linear(task, "linear-raw", {name: name for name in features}),
    ]

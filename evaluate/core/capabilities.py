"""What a kind of problem may offer beyond scores. A task without one of these still works everywhere else."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
lazy from matplotlib.figure import Figure

from formulasmith.errors import FormulasmithError
from formulasmith.evaluate.core.episodes import Episodes
from formulasmith.evaluate.core.outcomes import Outcomes
from formulasmith.evaluate.core.policies import Policy
from formulasmith.formulas.formula import Formula
from formulasmith.formulas.interpreter import Array
lazy from formulasmith.evaluate.core.task import Task


class ExactScorer:
    """Computes expected scores without sampling. This base class covers no policy."""

    @property
    def cost(self) -> float:
        """Rough seconds for one formula."""
        return math.inf

    def covers(self, policy: Policy) -> bool:
        return False

    def outcomes(self, policies: Sequence[Policy], precision: str) -> Outcomes:
        """Each policy's expected score, in the form of a single episode: the values have shape (policies, 1)."""
        raise FormulasmithError("Exact scores exist only for two Bernoulli arms. Leave out --exact.")


class Curves(NamedTuple):
    """Means over the episodes, each of shape (policies, horizon)."""

    regret: Array
    """The cumulative regret up to each step."""
    best_arm: Array
    """The share of that step's pulls or traffic that went to the best arm."""
    reward: Array


class Tracer(ABC):
    """Follows regret step by step, for `curves`."""

    step: str
    """The unit of time along a curve."""

    @abstractmethod
    def curves(self, policies: Sequence[Policy], episodes: Episodes) -> Curves: ...


class StressTest:
    """The scenarios in which `stress` plays a policy. This base class has only the problem as given."""

    wrong = ""
    """The heading for the share of episodes that end with a wrong winner, on problems that have one."""
    key = ""
    """A sentence that says how an episode's winner is decided."""
    same_size: tuple[str, ...] = ()
    """The scenarios with as much to lose as the original problem, so that any rise in regret is due to the scenario."""

    def __init__(self, task: Task) -> None:
        self.task = task

    def scenarios(self) -> dict[str, Task]:
        """Variants of the problem, each of which changes one thing. A name must read well after "With"."""
        return {}

    def play(self, policy: Policy, episodes: Episodes, precision: str) -> Outcomes:
        """Play without variance reduction, which would distort the tail of the scores."""
        return self.task.play([policy], episodes, precision, False)

    def standard_policy(self) -> Policy | None:
        """The baseline that most people would deploy, with the settings that it has on this problem."""
        return None

    def as_deployed(self, policy: Policy) -> Policy:
        """The policy with its knowledge of this problem fixed, so that it is not told what a scenario changed."""
        return policy


class Explainer:
    """What `inspect` and `report` say and draw that is particular to a kind of problem."""

    usage = "Compute the formula for each option, and take the option with the largest value."
    """What a policy does with the formula's values."""
    known_formulas: tuple[str, ...] = ()
    """Formulas from the literature that are not baselines, with `c` for their constant."""
    landmarks: tuple[str, ...] = ()
    """Baselines that a plot shows however they rank."""
    map_axes: tuple[str, ...] = ()
    """The x and y variables of the map that plots a formula's values. If empty, its first two variables are used."""
    map_quantiles = (0.01, 0.99)
    """The quantiles of the probe states between which each axis of the map runs."""
    all_clear: tuple[str, ...] = ()
    """What to say when there are no warnings."""

    def warnings(self, formula: Formula) -> list[str]:
        """Ways in which the formula can fail that its mean score does not show."""
        return []

    def axes_for(self, formula: Formula) -> tuple[str, ...]:
        """The variables across and up the formula's map. There is no map if they are fewer than two."""
        return (*self.map_axes, *formula.variables)[:2]

    def held_on_map(self, states: dict[str, Array]) -> dict[str, Array]:
        """The value at which each variable is held when it is not on an axis of the map."""
        return {name: np.array(np.quantile(values, 0.5, method="nearest")) for name, values in states.items()}

    def map_range(self, name: str, states: dict[str, Array]) -> tuple[float, float]:
        low, high = np.quantile(states[name], self.map_quantiles)
        return low, high

    def completed_map(self, grid: dict[str, Array]) -> dict[str, Array]:
        """The map's grid, with the variables that depend on those on the axes recomputed."""
        return grid

    def over_time(self, policies: Sequence[Policy], work: float) -> tuple[str, Array, Array] | None:
        """The unit of time, the times and each policy's cumulative scores, or None if one simulation cannot give them.

        `work` is the budget, in rough seconds of simulation.
        """
        return None

    def figures(self, formula: Formula, baseline: Policy) -> dict[str, Figure]:
        """Further figures for a report, by name."""
        return {}


class IndexExplainer(Explainer):
    """The explainer for index formulas, which use an option's `mean` and count `n`, and the time `t`."""

    known_formulas: tuple[str, ...] = (
        "mean + c/n",
        "mean + c/sqrt(n)",
        "mean + c*log(t)/n",
        "(total + c)/(n + c)",
    )
    map_axes = ("n", "mean")

    def held_on_map(self, states: dict[str, Array]) -> dict[str, Array]:
        return super().held_on_map(states) | {"t": np.array(np.quantile(states["t"], 0.75, method="nearest"))}

    def map_range(self, name: str, states: dict[str, Array]) -> tuple[float, float]:
        (low, high), time = super().map_range(name, states), float(self.held_on_map(states)["t"])
        return low, min(high, time) if name == "n" and low < time else high

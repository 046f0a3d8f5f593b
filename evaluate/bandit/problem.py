"""Bandit problems whose arms are drawn from a stated prior."""

import functools
import math
from collections.abc import Sequence
from typing import Any, Literal, Self

import numpy as np
from pydantic import model_validator
lazy from scipy.special import erf, ndtr

from formulasmith.errors import FormulasmithError, require_between, require_choice
from formulasmith.evaluate.bandit import exact, layout
from formulasmith.evaluate.bandit.baselines import Belief
from formulasmith.evaluate.bandit.layout import FIELD_LOCATION, FIELD_MEAN, FIELD_SCALE
from formulasmith.evaluate.bandit.priors import Prior
from formulasmith.evaluate.bandit.task import (
    MAX_ARMS,
    TRAINING_RUN,
    BanditTask,
    Drawn,
    Posterior,
)
from formulasmith.evaluate.core.capabilities import ExactScorer
from formulasmith.evaluate.core.episodes import Split
from formulasmith.evaluate.core.outcomes import Outcomes
from formulasmith.evaluate.core.policies import GREEDY, OPTIMAL, Policy
from formulasmith.evaluate.core.spans import Span, require_span, span_text
from formulasmith.formulas.interpreter import Array

_QUICK_FLOOR_HORIZON = 300
"""The longest horizon at which `best_possible` computes the Bayes-optimal regret."""
_WIDEST_DRAWN = 200.0
"""The largest scale at which truncated Gaussian rewards are drawn.

A larger scale gives the same density to five digits, and single precision could not draw from it.
"""
_FAMILY_NAMES = {"bernoulli": "Bernoulli", "gaussian": "Gaussian", "truncated-gaussian": "truncated Gaussian"}


class Bandit(BanditTask):
    """A bandit with means drawn from a prior: `Bandit(arms=10, horizon=10_000, prior="uniform(0.02, 0.05)")`."""

    kind: Literal["bandit"] = "bandit"
    arms: Span = (2, 2)
    rewards: str = "bernoulli"
    prior: str = "uniform(0, 1)"
    noise: float | None = None
    """A Gaussian reward's standard deviation. By default 1, or uniform on [0, 1] for each truncated arm."""
    regret_before_cut: bool = False
    """Whether regret is counted against the arms' means before truncation, as in some published tables."""

    @model_validator(mode="before")
    @classmethod
    def _spell_out(cls, fields: dict[str, Any]) -> dict[str, Any]:
        fields = dict(fields)
        if isinstance(fields.get("rewards"), str):
            fields["rewards"] = fields["rewards"].strip().lower()
        if isinstance(fields.get("prior"), str | list | tuple):
            prior = Prior.read(str(fields["prior"]))
            fields["prior"] = str(prior)
            if prior.kind == "fixed":
                fields.setdefault("arms", len(prior.numbers))
        return fields

    @model_validator(mode="after")
    def _check(self) -> Self:
        require_span("arms", self.arms, 2, MAX_ARMS)
        require_choice("kind of reward", self.rewards, _FAMILY_NAMES)
        if self.noise is not None:
            if self.rewards == "bernoulli":
                raise FormulasmithError("Bernoulli rewards have no noise setting. Leave it out.")
            require_between("noise", self.noise, 1e-9, 1e9)
        low, high = self.means.support
        if self.rewards != "gaussian" and (low < 0 or high > 1):
            raise FormulasmithError(
                f"{self.rewards} arms need means from 0 to 1, which {self.prior} does not give."
            )
        if self.means.kind == "fixed" and set(self.arms) != {len(self.means.numbers)}:
            raise FormulasmithError(
                f"The prior fixes {len(self.means.numbers)} means, so leave out the arms."
            )
        if self.regret_before_cut and self.rewards != "truncated-gaussian":
            raise FormulasmithError("Only truncated Gaussian rewards are cut. Leave out regret_before_cut.")
        self.require_driftable()
        return self

    @property
    def settings(self) -> dict[str, Any]:
        unused = {
            "noise": self.rewards == "bernoulli",
            "regret_before_cut": self.rewards != "truncated-gaussian",
        }
        return {name: value for name, value in super().settings.items() if not unused.get(name)}

    def changed(self, **settings: Any) -> Self:
        if "fixed" in str(settings.get("prior")).lower():
            settings = {"arms": len(Prior.read(str(settings["prior"])).numbers)} | settings
        return self.with_fields(**settings)

    @functools.cached_property
    def means(self) -> Prior:
        return Prior.read(self.prior)

    @property
    def reward_family(self) -> str:
        return self.rewards

    @property
    def arm_counts(self) -> Array:
        return np.arange(self.arms[0], self.arms[1] + 1)

    @functools.cached_property
    def belief(self) -> Belief:
        if self.rewards != "truncated-gaussian":
            return Belief(*self.means.moments, self.noise or 1.0)
        if self.regret_before_cut:
            return self.with_fields(regret_before_cut=False).belief
        fields = self._fields(np.random.default_rng(0), self.arms[0], max(8192 // self.arms[0], 1))
        # A truncated reward's standard deviation is near a small scale, and near the uniform's for a large one.
        noise = np.sqrt(np.mean(1 / (1 / fields[FIELD_SCALE] ** 2 + 12)))
        return Belief(float(fields[FIELD_MEAN].mean()), float(fields[FIELD_MEAN].var()), float(noise))

    @property
    def posterior(self) -> Posterior:
        if self.rewards == "bernoulli" and self.means.kind in ("uniform", "beta"):
            return Posterior(layout.BETA_POSTERIOR, self.means.support, self._prior_shape)
        if self.rewards == "gaussian" and self.means.kind == "normal":
            return Posterior(layout.NORMAL_POSTERIOR)
        return super().posterior

    @property
    def _prior_shape(self) -> tuple[float, float]:
        a, b = self.means.numbers if self.means.kind in ("beta", "normal") else (1.0, 1.0)
        return a, b

    @property
    def drawn_at_once(self) -> int:
        """A whole kernel call's episodes if arms have only means, which are quick to draw and then need no copying."""
        return (
            self.batching.at_once
            if self._has_only_means and self.arms[0] == self.arms[1]
            else super().drawn_at_once
        )

    @property
    def _has_only_means(self) -> bool:
        return self.rewards == "bernoulli" and not self.drift

    def describe_arms(self, split: Split) -> str:
        noise = f", noise {self.noise:g}" if self.noise else ""
        arms = f"{span_text(self.arms)} {_FAMILY_NAMES[self.rewards]} arms"
        return f"{arms}, means {self.prior}{noise}"

    def draw(self, rng: np.random.Generator, split: Split, numbers: Array) -> list[Drawn]:
        if self.arms[0] == self.arms[1]:
            return [Drawn(numbers, self._fields(rng, self.arms[0], len(numbers)))]
        counts = rng.integers(self.arms[0], self.arms[1] + 1, len(numbers))
        if split == "train":
            counts = counts[np.arange(len(numbers)) // TRAINING_RUN]
        groups = [(int(count), numbers[counts == count]) for count in np.flatnonzero(np.bincount(counts))]
        return [Drawn(members, self._fields(rng, count, len(members))) for count, members in groups]

    def _fields(self, rng: np.random.Generator, arms: int, episodes: int) -> Array:
        """Draw the arms' descriptions, with shape (fields, arms, episodes). `layout` names the fields."""
        if self._has_only_means:
            return self.means.draw(rng, arms, episodes)[None]
        fields = self.empty_fields(arms, episodes)
        fields[FIELD_MEAN] = fields[FIELD_LOCATION] = self.means.draw(rng, arms, episodes)
        fields[layout.FIELD_PRIOR_A], fields[layout.FIELD_PRIOR_B] = self._prior_shape
        fields[FIELD_SCALE] = self.noise or 1.0
        if self.rewards == "truncated-gaussian":
            if self.noise is None:
                fields[FIELD_SCALE] = 1 - rng.random((arms, episodes))
            _truncate(fields)
            if self.regret_before_cut:
                fields[FIELD_MEAN] = fields[FIELD_LOCATION]
        for knot in fields[layout.FIELDS :]:
            knot[:] = self.means.draw(rng, arms, episodes)
        return fields

    @property
    def exact(self) -> TwoArmScorer:
        return TwoArmScorer(self)

    def best_possible(self) -> float | None:
        if self.exact.obstacle or self.means.kind == "fixed" or self.horizon[0] > _QUICK_FLOOR_HORIZON:
            return None
        return exact.least_regret(self.means, self.horizon[0], self.opening)


class TwoArmScorer(ExactScorer):
    """Scores policies on two Bernoulli arms without simulation, by the dynamic programming in `exact`."""

    def __init__(self, task: Bandit) -> None:
        self.task = task

    @property
    def obstacle(self) -> str:
        """What an exact score needs and the problem lacks, or "" if it lacks nothing."""
        if self.task.rewards != "bernoulli" or self.task.arms != (2, 2):
            return "two Bernoulli arms"
        if (
            self.task.horizon[0] != self.task.horizon[1]
            or self.task.delayed
            or self.task.drift
            or self.task.step_size
            or self.task.after
        ):
            return "one horizon, and no batches, delay, drift, step size or pulls after the test"
        return (
            f"a horizon of at most {exact.MAX_HORIZON:,}" if self.task.horizon[0] > exact.MAX_HORIZON else ""
        )

    @property
    def cost(self) -> float:
        horizon = self.task.horizon[0]
        return math.inf if self.obstacle else 2e-6 + 1.5e-10 * horizon**3 + 2.3e-12 * horizon**4

    def covers(self, policy: Policy) -> bool:
        is_of_counts = not {"recent_mean", "recent_n", "best_other"} & set(policy.formula.expand().nodes)
        return not self.obstacle and policy.rule in (GREEDY, OPTIMAL, "gittins") and is_of_counts

    def outcomes(self, policies: Sequence[Policy], precision: str) -> Outcomes:
        if need := self.obstacle:
            raise FormulasmithError(f"An exact score needs {need}. Leave out --exact to simulate.")
        for policy in policies:
            if policy.rule == OPTIMAL and self.task.means.kind == "fixed":
                raise FormulasmithError("The optimal policy needs a uniform or Beta prior.")
            if not self.covers(policy):
                raise FormulasmithError(
                    f"{policy} is not a formula of the counts, so it has no exact score. Leave out --exact."
                )
        formulas = [self.task.without_posterior(policy.formula) for policy in policies]
        priors = np.array([p.settings if p.rule == "gittins" else (0.0, 0.0) for p in policies]).reshape(
            -1, 2
        )
        scores = exact.regrets(
            formulas, priors, self.task.means, self.task.horizon[0], self.task.opening, precision
        )
        for row, policy in enumerate(policies):
            if policy.rule == OPTIMAL:
                scores.values[row] = exact.least_regret(
                    self.task.means, self.task.horizon[0], self.task.opening
                )
        return scores


def _truncate(fields: Array) -> None:
    """Truncate the rewards to [0, 1], in place. That moves each arm's true mean, against which regret is counted."""
    centre, scale = fields[FIELD_LOCATION], fields[FIELD_SCALE]
    a, b = -centre / scale, (1 - centre) / scale
    # With erf and expm1, neither difference cancels when the scale is large.
    mass = (erf(b / math.sqrt(2)) - erf(a / math.sqrt(2))) / 2
    densities = (np.expm1(-a * a / 2) - np.expm1(-b * b / 2)) / math.sqrt(2 * math.pi)
    fields[FIELD_MEAN] = centre + scale * densities / mass
    np.minimum(scale, _WIDEST_DRAWN, out=scale)
    fields[layout.FIELD_LOW] = ndtr(-centre / scale)
    fields[layout.FIELD_SPAN] = ndtr((1 - centre) / scale) - fields[layout.FIELD_LOW]

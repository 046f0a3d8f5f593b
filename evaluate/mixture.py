"""Several problems as one, for a formula that must do well on all of them."""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Annotated, Any, Literal, Self, get_args

import numpy as np
from pydantic import BeforeValidator, Field, InstanceOf, SerializeAsAny, model_validator

from formulasmith.errors import FormulasmithError
from formulasmith.evaluate.core.capabilities import Explainer
from formulasmith.evaluate.core.episodes import Episodes, Sampling, Split
from formulasmith.evaluate.core.outcomes import Outcomes
from formulasmith.evaluate.core.policies import Family, Policy
from formulasmith.evaluate.core.probes import ActsOn, ProbeStates
from formulasmith.evaluate.core.task import Batching, Objective, Task
from formulasmith.evaluate.registry import stored_task
from formulasmith.formulas.exporting import Functions, Standalone
from formulasmith.formulas.formula import Formula
from formulasmith.formulas.interpreter import Array
from formulasmith.formulas.simd import WIDTH
from formulasmith.formulas.variables import Variables

_SCALING_SECONDS = 0.02


AnyTask = Annotated[SerializeAsAny[InstanceOf[Task]], BeforeValidator(stored_task)]


def mixed(tasks: Sequence[Task]) -> Task:
    """One task for all of `tasks`. Nested mixtures are flattened, and a single task is returned as it is."""
    members = [member for task in tasks for member in (task.members if isinstance(task, Mixture) else [task])]
    names = ", ".join(dict.fromkeys(member.name for member in members))
    return members[0] if len(members) == 1 else Mixture.of(name=names, members=members)


class Mixture(Task):
    """Several problems, of which each episode plays every one once.

    The score is the mean of the members' scores, each divided by that of the member's best untuned baseline, so that a
    long horizon does not outweigh a short one.
    """

    kind: Literal["mixture"] = "mixture"
    members: tuple[AnyTask, ...] = Field(min_length=2, max_length=32)

    @model_validator(mode="after")
    def _check(self) -> Self:
        if len({tuple(member.variables) for member in self.members}) > 1:
            raise FormulasmithError("Problems that are searched together must have the same variables.")
        if len({member.objective.minimise for member in self.members}) > 1:
            raise FormulasmithError(
                "Problems that are searched together must all be minimised, or all maximised."
            )
        return self

    @property
    def objective(self) -> Objective:
        first = self.members[0].objective
        return first._replace(name=f"relative {first.name}")

    @functools.cached_property
    def variables(self) -> Variables:
        return {name: found._replace(identity="") for name, found in self.members[0].variables.items()}

    @property
    def search_variables(self) -> tuple[str, ...]:
        """The members' search variables, and any that are constant within each member but differ between them."""
        wanted = {name for member in self.members for name in member.search_variables}
        each = [member.probes(8, 0).states for member in self.members]
        return tuple(
            name
            for name in self.variables
            if name in wanted
            or (
                not any(np.ptp(states[name]) for states in each) and np.ptp([states[name] for states in each])
            )
        )

    @functools.cached_property
    def parts(self) -> tuple[Task, ...]:
        """The members by decreasing duration, whatever order they were given in."""
        return tuple(
            sorted(self.members, key=lambda member: (member.duration or (), member.digest), reverse=True)
        )

    @property
    def baseline_meanings(self) -> Mapping[str, str]:
        return self.members[0].baseline_meanings

    def make_baselines(self) -> list[Family]:
        return [
            replace(family, unsuited=max(member.baselines[name].unsuited for member in self.members))
            for name, family in self.members[0].baselines.items()
            if all(name in member.baselines for member in self.members)
        ]

    @property
    def compared_baselines(self) -> tuple[str, ...]:
        return tuple(
            name
            for name in self.members[0].compared_baselines
            if all(name in m.compared_baselines for m in self.members)
        )

    def describe(self, split: Split = "all") -> str:
        return "; and ".join(member.describe(split) for member in self.members)

    @property
    def notes(self) -> list[str]:
        own = "Scores are averaged over the problems, each divided by its best untuned baseline's."
        return [own, *dict.fromkeys(note for member in self.members for note in member.notes)]

    @property
    def why_no_winner(self) -> str:
        return min(member.why_no_winner for member in self.members)

    @functools.cached_property
    def scales(self) -> list[float]:
        """The divisor of each member's score: the absolute mean score of its best untuned baseline, or 1 for 0."""
        scales = []
        for member in self.members:
            count = int(np.clip(_SCALING_SECONDS / member.cost(), 32, member.batching.at_once))
            policies = [member.baselines[name].policy() for name in member.yardsticks]
            means = member.play(policies, Episodes(0, "train", 0, count), "double", True).values.mean(axis=1)
            scales.append(abs(float(means.min() if self.objective.minimise else means.max())) or 1.0)
        return scales

    def play(
        self, policies: Sequence[Policy], episodes: Episodes, precision: str, reduce_variance: bool
    ) -> Outcomes:
        total = Outcomes.blank(len(policies), episodes.length)
        for member, scale in zip(self.members, self.scales, strict=True):
            own = member.play([*map(member.policy, policies)], episodes, precision, reduce_variance)
            total = Outcomes(
                total.values + own.values / (scale * len(self.members)),
                total.faults + own.faults,
                {**own.failures, **total.failures},
            )
        return total

    def cost(self, policy: Policy | None = None, precision: str = "single") -> float:
        return sum(member.cost(policy, precision) for member in self.members)

    @functools.cached_property
    def batching(self) -> Batching:
        fewest, together, at_once, noises = zip(*(member.batching for member in self.members), strict=True)
        return Batching(max(fewest), max(together), min(at_once), None if None in noises else max(noises))

    def probing_cost(self, states: int) -> float:
        return sum(member.probing_cost(states) for member in self.members)

    def sampling(self, split: Split) -> Sampling:
        return Sampling.joined([member.sampling(split) for member in self.members])

    def probes(self, options: int, seed: int, incumbents: Sequence[Formula] = ()) -> ProbeStates:
        each, columns = (
            [member.probes(options, seed, incumbents) for member in self.members],
            np.arange(WIDTH),
        )

        def in_turn(tables: Sequence[Any]) -> Array:
            return np.stack(tables)[(columns + seed) % len(each), :, columns].T

        recorded = all(probes.decisions is not None for probes in each)
        return ProbeStates(
            {name: in_turn([probes.states[name] for probes in each]) for name in self.variables},
            in_turn([probes.decisions for probes in each]) if recorded else None,
            max((probes.acts_on for probes in each), key=get_args(ActsOn).index),
        )

    def raised(self, states: dict[str, Array], variable: str) -> dict[str, Array]:
        """The members' raised states if they all agree, and otherwise the default of `Task.raised`."""
        first, *others = (member.raised(states, variable) for member in self.members)
        agree = all(np.array_equal(first[name], other[name]) for other in others for name in first)
        return first if agree else super().raised(states, variable)

    @property
    def rising(self) -> tuple[str, ...]:
        return self.members[0].rising

    @property
    def cheaper_way(self) -> str:
        return self.parts[0].cheaper_way

    @property
    def duration(self) -> tuple[str, int] | None:
        return self.parts[0].duration

    @property
    def explainer(self) -> Explainer:
        return self.parts[0].explainer

    def changed(self, **settings: Any) -> Task:
        return mixed([member.changed(**settings) for member in self.members])

    @property
    def has_own_code(self) -> bool:
        return any(member.has_own_code for member in self.members)

    def trusted(self) -> Task:
        return self.with_fields(members=[member.trusted() for member in self.members])

    def resuming(self, stored: Task) -> Task:
        assert isinstance(stored, Mixture)
        return self.with_fields(
            members=[new.resuming(old) for new, old in zip(self.members, stored.members, strict=True)]
        )

    def can_export(self, policy: Policy) -> bool:
        return self.parts[0].can_export(policy)

    def standalone(self, policy: Policy) -> Standalone | Functions:
        first = self.parts[0].standalone(self.parts[0].policy(policy))
        if isinstance(first, Functions):
            return first
        each = [part.standalone(part.policy(policy)).settings for part in self.parts]
        joint, variants = first.joint(each), {}
        for part, settings in zip(self.parts, each, strict=True):
            if own := {
                name: value
                for name, value in settings.items()
                if name not in joint and value != each[0][name]
            }:
                variants[part.describe()] = own | {name: settings[name] for name in joint}
        return first._replace(settings={**first.settings, **joint}, variants=variants)

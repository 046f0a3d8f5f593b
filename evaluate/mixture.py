"""Several problems as one, for a formula that must do well on all of them."""

import functools
from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from formulasmith.errors import FormulasmithError
from formulasmith.evaluate.catalogue import SingleTask
from formulasmith.evaluate.policies import Family, Policy
from formulasmith.evaluate.task import Episodes, Scores, Split, Task
from formulasmith.formulas.exporting import Standalone
from formulasmith.formulas.formula import Formula
from formulasmith.formulas.interpreter import Array

_SCALING_SECONDS = 0.02


class Mixture(Task):
    """An episode plays every member once. Its score is the mean of theirs, each in units of that
    member's best untuned baseline, so that a long horizon does not drown a short one."""

    kind: Literal["mixture"] = "mixture"
    members: tuple[Annotated[SingleTask, Field(discriminator="kind")], ...] = Field(
        min_length=2, max_length=32
    )

    @model_validator(mode="after")
    def _check(self) -> Self:
        if len({member.variables for member in self.members}) > 1:
            raise FormulasmithError("Problems that are searched together must have the same variables.")
        return self

    @property
    def measure(self) -> str:
        return f"relative {self.members[0].measure}"

    @property
    def lower_is_better(self) -> bool:
        return self.members[0].lower_is_better

    @property
    def variables(self) -> tuple[str, ...]:
        return self.members[0].variables

    @property
    def search_variables(self) -> tuple[str, ...]:
        """The members' own, and those that tell the members apart without varying within one."""
        wanted = {name for member in self.members for name in member.search_variables}
        each = [member.states(8, 0) for member in self.members]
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
        """The longest first, whatever order they were given in."""
        return tuple(sorted(self.members, key=lambda member: (member.duration, member.digest), reverse=True))

    def make_baselines(self) -> list[Family]:
        return [
            replace(family, unsuited=max(member.baselines[name].unsuited for member in self.members))
            for name, family in self.members[0].baselines.items()
            if all(name in member.baselines for member in self.members)
        ]

    @property
    def rivals(self) -> tuple[str, ...]:
        return tuple(name for name in self.members[0].rivals if all(name in m.rivals for m in self.members))

    def describe(self) -> str:
        return self.describe_split("all")

    def describe_split(self, split: Split) -> str:
        return "; and ".join(member.describe_split(split) for member in self.members)

    @property
    def notes(self) -> list[str]:
        own = "Scores are averaged over the problems, each divided by its best untuned baseline's."
        return [own, *dict.fromkeys(note for member in self.members for note in member.notes)]

    @property
    def why_no_winner(self) -> str:
        return min(member.why_no_winner for member in self.members)

    @functools.cached_property
    def scales(self) -> list[float]:
        scales = []
        for member in self.members:
            count = int(np.clip(_SCALING_SECONDS / member.cost(), 32, member.episodes_at_once))
            policies = [member.baselines[name].policy() for name in member.rivals]
            means = member.play(policies, Episodes(0, "train", 0, count), "double", True).values.mean(axis=1)
            scales.append(abs(float(means.min() if self.lower_is_better else means.max())) or 1.0)
        return scales

    def play(self, policies: Sequence[Policy], episodes: Episodes, precision: str, smooth: bool) -> Scores:
        values, faults = Scores.blank(len(policies), episodes.length)
        for member, scale in zip(self.members, self.scales, strict=True):
            scores = member.play(
                [_suited(policy, member) for policy in policies], episodes, precision, smooth
            )
            values += scores.values / (scale * len(self.members))
            faults += scores.faults
        return Scores(values, faults)

    def cost(self, policy: Policy | None = None) -> float:
        return sum(member.cost(policy) for member in self.members)

    @property
    def double_cost(self) -> float:
        return self.members[0].double_cost

    def cost_in_double(self, policy: Policy | None = None) -> float:
        return sum(member.cost_in_double(policy) for member in self.members)

    @property
    def fewest_episodes(self) -> int:
        return max(member.fewest_episodes for member in self.members)

    @property
    def episodes_together(self) -> int:
        return max(member.episodes_together for member in self.members)

    @property
    def episodes_at_once(self) -> int:
        return min(member.episodes_at_once for member in self.members)

    def fixed_episodes(self, split: Split) -> int | None:
        counts = {member.fixed_episodes(split) for member in self.members}
        return counts.pop() if len(counts) == 1 else None

    def distinct_problems(self, split: Split) -> int | None:
        return max(filter(None, (member.distinct_problems(split) for member in self.members)), default=None)

    @property
    def training_run(self) -> int:
        return max(member.training_run for member in self.members)

    def clusters(self, episodes: Episodes) -> list[Array]:
        ways = (labels for member in self.members for labels in member.clusters(episodes))
        return list({labels.tobytes(): labels for labels in ways}.values())

    def states(self, options: int, seed: int) -> dict[str, Array]:
        each = [member.states(options, seed) for member in self.members]
        columns = np.arange(each[0][self.variables[0]].shape[1])
        owner = (columns + seed) % len(each)
        return {
            name: np.stack([states[name] for states in each])[owner, :, columns].T for name in self.variables
        }

    def raised(self, states: dict[str, Array], variable: str) -> dict[str, Array]:
        alike = len({getattr(member, "reward_family", "") for member in self.members}) == 1
        return self.members[0].raised(states, variable) if alike else super().raised(states, variable)

    @property
    def dials(self) -> tuple[float, ...]:
        return self.members[0].dials

    @property
    def duration(self) -> tuple[str, int] | None:
        return self.parts[0].duration

    def trusted(self) -> Task:
        return self.changed(members=[member.trusted() for member in self.members])

    def standalone(self, formula: Formula) -> Standalone:
        base, first, _ = self.parts[0].standalone(formula)
        each = [part.standalone(formula).settings for part in self.parts]
        joint, variants = self.parts[0].joint_settings(each), {}
        for part, settings in zip(self.parts, each, strict=True):
            if own := {
                name: value for name, value in settings.items() if name not in joint and value != first[name]
            }:
                variants[part.describe()] = own | {name: settings[name] for name in joint}
        return Standalone(base, {**first, **joint}, variants)


def _suited(policy: Policy, member: Task) -> Policy:
    """A baseline takes its defaults, such as its prior, from each member."""
    if not policy.baseline:
        return policy
    family = replace(member.baselines[policy.baseline], played=policy.played)
    return family.policy(dict(policy.given))

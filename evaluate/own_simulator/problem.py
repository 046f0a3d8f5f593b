"""A user's simulator as a Task."""

import functools
import itertools
import math
import os
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Literal, Self

import numpy as np
from pydantic import Field, model_validator

from formulasmith.errors import FormulasmithError
from formulasmith.evaluate.core.episodes import SPLITS, Episodes, Sampling, Split
from formulasmith.evaluate.core.outcomes import Outcomes
from formulasmith.evaluate.core.policies import Family, Policy
from formulasmith.evaluate.core.probes import ProbeStates, recorded_probes
from formulasmith.evaluate.core.task import Batching, Objective, Task
from formulasmith.evaluate.own_simulator import baselines, processes
from formulasmith.evaluate.own_simulator.export import Chooser
from formulasmith.evaluate.own_simulator.export_rules import RandomChooser
from formulasmith.evaluate.own_simulator.records import FEWEST_TO_HOLD_OUT, Survey, instances_of
from formulasmith.evaluate.own_simulator.stored_code import Code
from formulasmith.formulas.exporting import Standalone
from formulasmith.formulas.formula import Formula
from formulasmith.formulas.interpreter import Array
from formulasmith.formulas.parsing import require_usable_names
from formulasmith.formulas.variables import Variable, Variables, by_name

MAX_VARIABLES = 60
_FIRST_STAGE_SECONDS = 2e-3
_LONGEST_FIXED_LIST = 0.05
"""If playing all the training instances takes more seconds than this, a search may play a sample of them."""
_ENDED = "the simulator's process crashed, or stopped answering."


def specification(
    code: Code, variables: Variables, baselines: dict[str, str], survey: Survey | None = None
) -> processes.Specification:
    return processes.Specification(code, variables, baselines, survey, os.getcwd(), tuple(sys.path))


class Simulation(Task):
    """The Task for a user's simulator, which `formulasmith.problem` makes from a Python file or a `Simulator`."""

    incidental = ("name", "meanings", "survey")
    observed = ("fingerprint", "data_digests")
    kind: Literal["simulator"] = "simulator"
    code: Code
    arguments: tuple[str, ...] = Field(min_length=1, max_length=MAX_VARIABLES)
    meanings: dict[str, str] = {}
    score_name: str
    minimise: bool
    declared_baselines: dict[str, str] = {}
    survey: Survey
    fingerprint: str
    """The survey's fingerprint. For functions without a file, their checksum is appended in place of a source."""
    data_digests: tuple[str, ...] | None = None
    """The survey's digests of data files, without their paths, so that the files may move. None before format 5."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        require_usable_names(self.arguments)
        if not set(self.survey.finishing) <= {family.name for family in self._all_rules}:
            raise FormulasmithError("Its baselines do not fit together.")
        return self

    @functools.cached_property
    def variables(self) -> Variables:
        return by_name(*(Variable(name, self.meanings.get(name, "")) for name in self.arguments))

    @property
    def objective(self) -> Objective:
        return Objective(self.score_name, self.minimise)

    def changed(self, **settings: object) -> Task:
        for setting in settings.keys() - {"name"}:
            raise FormulasmithError(f"A simulator has no setting {setting!r}. Change that in its code.")
        return self.with_fields(**settings)

    @property
    def has_own_code(self) -> bool:
        return True

    def trusted(self) -> Task:
        return self.with_fields(code=self.code.trusted(Path.cwd()))

    def resuming(self, stored: Task) -> Task:
        assert isinstance(stored, Simulation)
        return self.with_fields(survey=stored.survey)

    @functools.cached_property
    def _all_rules(self) -> list[Family]:
        return baselines.all_rules(self.declared_baselines, self.variables)

    @property
    def baseline_meanings(self) -> Mapping[str, str]:
        return baselines.MEANINGS | dict.fromkeys(self.declared_baselines, "Your own rule.")

    def make_baselines(self) -> list[Family]:
        return [family for family in self._all_rules if family.name in self.survey.finishing]

    @property
    def compared_baselines(self) -> tuple[str, ...]:
        """The baselines in a search's table. The one-variable rules are included only if the user declared none."""
        return tuple(
            name
            for name, family in self.baselines.items()
            if name in self.declared_baselines or not (self.declared_baselines and family.formula.variables)
        )

    def describe(self, split: Split = "all") -> str:
        count = len(instances_of(split, self.survey.instances))
        aim = f"{'minimise' if self.minimise else 'maximise'} {self.score_name}"
        return f"a simulator, to {aim}" + f", on {count:,} instance{'s' * (count > 1)}" * bool(count)

    @property
    def notes(self) -> list[str]:
        survey = self.survey
        notes = [
            "It is compiled with numba."
            if survey.error_model
            else f"It runs in Python, in worker processes, because numba cannot compile it: {survey.why_not_compiled}."
        ]
        if self.code.file and self.code.file.modules:
            notes.append(f"The problem includes {', '.join(self.code.file.modules)}, which a run stores too.")
        if survey.instances >= FEWEST_TO_HOLD_OUT:
            counts = [len(instances_of(split, survey.instances)) for split in SPLITS]
            notes.append(
                "A search trains on {:,} instances, chooses on {:,} and reports on {:,} others.".format(
                    *counts
                )
            )
        elif survey.instances:
            notes.append(
                "There are too few instances to hold some out, so a search's figures are for those it trained on."
            )
        elif not survey.is_random:
            notes.append(
                "It never draws from `rng`, so it has one episode, and a search's figures are for that one."
            )
        return notes

    def sampling(self, split: Split) -> Sampling:
        survey, count = self.survey, len(instances_of(split, self.survey.instances))
        if count <= 1 and not survey.is_random:
            return Sampling(1, is_whole=survey.instances <= 1, periods=(1,))
        is_long = split == "train" and count > 64 and count * survey.seconds > _LONGEST_FIXED_LIST
        return Sampling(None if survey.is_random or is_long else count, (count,) if count else ())

    def cost(self, policy: Policy | None = None, precision: str = "single") -> float:
        return self.survey.seconds

    @property
    def batching(self) -> Batching:
        fewest = 2 ** round(math.log2(_FIRST_STAGE_SECONDS / self.survey.seconds))
        return Batching(min(max(fewest, 2), 32), at_once=1 << 15, noise=self.survey.noise)

    @functools.cached_property
    def _specification(self) -> tuple[processes.Specification, str]:
        given = specification(self.code, self.variables, self.declared_baselines, self.survey)
        return given, given.key

    def play(
        self, policies: Sequence[Policy], episodes: Episodes, precision: str, reduce_variance: bool
    ) -> Outcomes:
        """Play the episodes in a worker process. If it dies, the policies are played singly to find the culprit.

        The arithmetic is always double. `precision="double"` only marks a figure that will be reported.
        """
        try:
            outcomes: Outcomes = processes.ask(
                *self._specification, "play", policies, episodes, precision == "double"
            )
            return outcomes
        except processes.Died:
            if len(policies) == 1:
                return Outcomes(
                    np.full((1, episodes.length), np.nan), Outcomes.blank(1, 0).faults, {0: _ENDED}
                )
        each = [self.play([policy], episodes, precision, reduce_variance) for policy in policies]
        failures = {row: own.failures[0] for row, own in enumerate(each) if own.failures}
        return Outcomes(
            np.vstack([own.values for own in each]), np.vstack([own.faults for own in each]), failures
        )

    def probes(self, options: int, seed: int, incumbents: Sequence[Formula] = ()) -> ProbeStates:
        """Sample decisions recorded under the baselines and, for about half of them, under the incumbents.

        The states of a single policy would make most formulas look alike.
        """
        rules = [family.policy() for family in self.baselines.values()]
        simple = [*filter(None, (_decisions(self, policy, turn) for turn, policy in enumerate(rules)))]
        best = [*filter(None, (_decisions(self, Policy(formula), 0) for formula in incumbents))]
        sources = [source for pair in zip(simple, itertools.cycle(best or simple)) for source in pair]
        return recorded_probes(self.arguments, sources, options, seed)._replace(
            acts_on="values" if self.survey.uses_values else "order"
        )

    def can_export(self, policy: Policy) -> bool:
        return True

    def standalone(self, policy: Policy) -> Standalone:
        base = RandomChooser if policy.rule == baselines.RANDOM else Chooser
        return Standalone(
            base, {"arguments": self.arguments}, takes_arrays=True, is_baseline=base is RandomChooser
        )


@functools.lru_cache(maxsize=256)
def _decisions(task: Simulation, policy: Policy, turn: int) -> list[Array]:
    try:
        return list(processes.ask(*task._specification, "decisions", policy, turn))
    except processes.Died:
        return []

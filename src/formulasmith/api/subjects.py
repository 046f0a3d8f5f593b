"""The subject of `export`, `inspect`, `stress` or `report`: a row of a run, or a policy that the user typed."""

import contextlib
import functools
import os
from collections.abc import Mapping
from typing import Any, NamedTuple

from formulasmith.api.loading import Problem, is_run, load_problem
from formulasmith.api.runs import Run, show
from formulasmith.errors import FormulasmithError
from formulasmith.evaluate import problems
from formulasmith.evaluate.core.policies import GREEDY, Policy, bare_name, short_name
from formulasmith.evaluate.core.results import Result
from formulasmith.evaluate.core.scorer import Scorer
from formulasmith.evaluate.core.task import Task
from formulasmith.formulas.formula import Formula
from formulasmith.search.baselines import ranked_baselines

_TUNING_WORK = 0.8
"""Seconds of one core for tuning the baselines of a problem that has no run."""


class Subject(NamedTuple):
    """The policy that a command is about, with its problem and, if it comes from a run, its row of results there."""

    task: Task
    policy: Policy
    run: Run | None
    """The run, if the policy is one of its rows and no setting changed its problem."""
    result: Result | None
    note: str = ""
    """A sentence that says which policy was chosen, if the user named only a run and it recommends a baseline."""

    @property
    def formula(self) -> Formula:
        if self.policy.rule != GREEDY:
            raise FormulasmithError(
                f"{self.policy} is not a plain formula, which this needs. Give a formula in its place."
            )
        return self.policy.formula

    @property
    def name(self) -> str:
        return str(self.formula if self.policy.rule == GREEDY else self.policy)

    @property
    def rank(self) -> int | None:
        """The policy's rank in its run, or None if it is not one of a run's formulas."""
        return (
            self.run.formulas.index(self.result) + 1
            if self.run and self.result in self.run.formulas
            else None
        )

    @property
    def criterion(self) -> str:
        return self.run.record.settings.criterion if self.run else "mean"

    def tuned_baselines(self, workers: int | None) -> list[Policy]:
        """The baselines to compare with, the best first. Without a run, they are tuned quickly."""
        if self.run:
            tuned = [self.task.policy(found.formula) for found in self.run.baselines]
        else:
            tuned = _quickly_tuned(self.task, workers)
        is_itself = self.result is not None and self.result.is_baseline
        return [policy for policy in tuned if not (is_itself and policy[:3] == self.policy[:3])] or tuned


@functools.lru_cache(maxsize=1)
def _quickly_tuned(task: Task, workers: int | None) -> list[Policy]:
    with Scorer(task, workers=workers) as scorer:
        return ranked_baselines(scorer, 0, _TUNING_WORK)


def subject(
    source: Problem, formula: Any, rank: int | None, settings: Mapping[str, Any], needs_formula: bool = False
) -> Subject:
    """Resolve a command's arguments to a Subject. The default is the run's recommended row.

    With `needs_formula`, a recommended baseline that is not a formula is replaced by the run's simplest formula
    that does about as well as rank 1.
    """
    if formula is None:
        if not is_run(source) and (
            not isinstance(source, str | os.PathLike) or problems.names_a_problem(source)
        ):
            raise FormulasmithError("Give a run or its folder, or a problem and then a formula.")
        run = show(source)
        if rank is None and isinstance(baseline := run.recommended, Policy):
            note = f"The run recommends the baseline {short_name(str(baseline))}"
            if baseline.rule == GREEDY or not needs_formula:
                task, note = load_problem(run, settings), f"{note}, and this is it."
                if task != run.problem:
                    return Subject(task, task.policy(baseline), None, None, note)
                return Subject(task, baseline, run, run.recommended_row, note)
            note += f", which is not a formula. This is rank {run.report.recommended_rank}, which does worse."
            return subject(run, None, run.report.recommended_rank, settings)._replace(note=note)
        rank = run.report.recommended_rank if rank is None else rank
        task, chosen = load_problem(run, settings), run.formula(rank)
        return Subject(
            task, Policy(chosen), *((run, run.formulas[rank - 1]) if task == run.problem else (None, None))
        )
    if isinstance(formula, int) or str(formula).endswith((".py", ".tex", ".html")):
        raise FormulasmithError(
            f"{formula!r} is in the place of a formula. Give a rank with --rank, and a file with --out."
        )
    if rank is not None:
        raise FormulasmithError("Give either a rank or a formula, not both.")
    task = load_problem(source, settings)
    policy = task.policy(formula)
    stored, row = _run_of(source, task), None
    for found in (*stored.formulas, *stored.baselines) if stored else ():
        # A baseline's bare name means that baseline as the run tuned it.
        if str(policy) == found.formula or (found.is_baseline and str(policy) == bare_name(found.formula)):
            policy, row = task.policy(found.formula), found
    if policy.rule == GREEDY:
        policy = Policy(policy.formula.written_for(task.variables))
    return Subject(task, policy, stored if row else None, row)


def _run_of(source: Any, task: Task) -> Run | None:
    """The run that `source` names, if it has a table and no option changed its problem."""
    with contextlib.suppress(FormulasmithError):
        if is_run(source) and (run := show(source)).problem == task:
            return run
    return None

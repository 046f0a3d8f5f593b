"""The formula that a command is about: a rank of a run, or one that the user typed, with its problem."""

from typing import Any, NamedTuple, cast

from formulasmith.api.runs import Run, is_run, show
from formulasmith.errors import FormulasmithError
from formulasmith.evaluate import problems
from formulasmith.evaluate.policies import GREEDY
from formulasmith.evaluate.results import Result
from formulasmith.evaluate.task import Task
from formulasmith.formulas.formula import Formula


class Subject(NamedTuple):
    task: Task
    formula: Formula
    run: Run | None
    """If the formula is one of a run's, on that run's own problem."""
    result: Result | None


def subject(
    source: Run | problems.Source, formula: str | Formula | None, rank: int | None, **options: Any
) -> Subject:
    if formula is None:
        is_problem = str(source) in problems.BUILT_IN or str(source).endswith((".csv", ".toml", ".py"))
        if isinstance(source, Task) or (is_problem and not is_run(source)):
            raise FormulasmithError("Give a run's folder, or a problem and then a formula.")
        run = show(cast(str, source))
        rank = 1 if rank is None else rank
        task, chosen = problems.problem(run.problem, **options), run.formula(rank)
        return (
            Subject(task, chosen, run, run.formulas[rank - 1])
            if task == run.problem
            else Subject(task, chosen, None, None)
        )
    if rank is not None:
        raise FormulasmithError("Give either a rank or a formula, not both.")
    task = problems.problem(
        show(cast(str, source)).problem if is_run(source) else cast(Task, source), **options
    )
    policy = task.policy(formula)
    if policy.rule != GREEDY:
        raise FormulasmithError(
            f"{policy} is not a plain formula. Give one, or a baseline that is one, such as ucb1."
        )
    return Subject(task, policy.formula, None, None)

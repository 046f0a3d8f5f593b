"""The `problem` function, which turns whatever a user gives as a problem, including a run, into a Task."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Unpack

from formulasmith.api.arguments import checked, public
from formulasmith.api.runs import Run
from formulasmith.evaluate import problems
from formulasmith.evaluate.core.results import Result
from formulasmith.evaluate.core.task import Task
from formulasmith.evaluate.registry import BUILT_IN, ProblemSettings
from formulasmith.search.record import FILE, read_record

Problem = Any
"""A name, a file, a run, an object that declares a problem, or a list of those."""


@public
def problem(source: Problem, **settings: Unpack[ProblemSettings]) -> Task:
    """Load a problem once, with its settings, to give to the other functions.

    `source` is the name of a built-in problem, a Gymnasium id or environment, the path of a table, TOML file or
    Python file, a DataFrame of past A/B tests, a `Simulator`, `System` or `Mdp`, or a run. A list of those makes
    one problem, on all parts of which a formula must do well. Every function that takes a problem takes the same.
    """
    return load_problem(source, settings)


def load_problem(source: Problem, settings: Mapping[str, Any]) -> Task:
    """Return the Task for `source`. A user's code that was read from a run's folder may run only with `trust_code`."""
    settings = dict(settings)
    trusted = checked("trust_code", settings.pop("trust_code", False), bool)
    if _stands_for_a_run(source):
        source = source.problem if isinstance(source, Run) else read_record(Path(source)).problem
        source = source.trusted() if trusted else source
    return problems.problem(source, **settings)


def stored_baselines(source: Problem) -> tuple[Result, ...]:
    """The tuned baselines of the run that `source` names, if it names one."""
    if not _stands_for_a_run(source):
        return ()
    report = source.report if isinstance(source, Run) else read_record(Path(source)).report
    return report.baselines if report else ()


def _stands_for_a_run(source: object) -> bool:
    """A built-in problem wins over a folder of the same name."""
    return is_run(source) and not (isinstance(source, str) and source in BUILT_IN)


def is_run(source: object) -> bool:
    """Whether `source` is a Run, a run's folder or the path of its record file."""
    return isinstance(source, Run) or (
        isinstance(source, str | os.PathLike)
        and (os.path.exists(Path(source, FILE)) or Path(source).name == FILE)
    )

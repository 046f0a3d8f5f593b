"""`discover`."""

import os
import sys
from pathlib import Path
from typing import Any

from formulasmith.api.progress import progress_line
from formulasmith.api.rows import heading
from formulasmith.api.runs import Problem, Run, load_problem
from formulasmith.errors import FormulasmithError, printable, require_between
from formulasmith.evaluate.core.model import first_change
from formulasmith.evaluate.core.scorer import Scorer
from formulasmith.evaluate.core.statistics import Criterion
from formulasmith.evaluate.core.task import Task
from formulasmith.formulas.printing import rounded
from formulasmith.search import running
from formulasmith.search.record import FILE, Record, claimed, new_folder, read_record
from formulasmith.search.screening import Screen
from formulasmith.search.settings import Settings

DEFAULT_SECONDS = 60.0
_FEWEST_FIRST_STAGES = 2000
"""With less work than this many first stages of a race, a search gets no further than its smallest formulas."""


def discover(
    problem: Problem,
    *,
    time: float | None = None,
    generations: int | None = None,
    out: str | os.PathLike[str] | None = None,
    resume: bool = False,
    workers: int | None = None,
    scheduler: Any = None,
    progress: bool = True,
    **options: Any,
) -> Run:
    """Search for formulas, save the run in `out` (by default a new folder in `runs/`), and return it.

    `options` are the search's settings, such as `seed` and `max_size`, and the problem's, such as `horizon`.
    With `resume`, `time` is added to the run, and `generations` is its new total.
    """
    given = {name: value for name in Settings.model_fields if (value := options.pop(name, None)) is not None}
    task = load_problem(problem, **options)
    if "criterion" in given:
        given["criterion"] = str(Criterion.read(given["criterion"]))
    if time is not None:
        require_between("time", time, 0.1, 10_000_000)
    if generations is not None:
        require_between("generations", generations, 1, 10**9)
    if resume and out is None:
        raise FormulasmithError("--resume needs the run's folder. Give it with --out.")
    earlier = read_record(Path(out)) if resume and out and Path(out, FILE).exists() else None
    settings = Settings(**(earlier.settings.model_dump() if earlier else {}) | given)
    if earlier:
        _require_unchanged(earlier, task, settings)
        task = task.resuming(earlier.problem)
    settings.grammar(task)
    Screen(task, settings.rising).require_passing(
        [settings.read(text, task.variables) for text in settings.start]
    )
    if progress and task.notes:
        print(*map(printable, heading(task, settings.criterion)), "", sep="\n", file=sys.stderr)

    with Scorer(task, Criterion.read(settings.criterion), workers, scheduler) as scorer:
        if generations is None and earlier is None:
            _require_enough_time(scorer, time or DEFAULT_SECONDS)
        folder = new_folder(task.name) if out is None else Path(out)
        with claimed(folder, resume), progress_line(progress) as show:
            record = (
                read_record(folder)
                if resume and (folder / FILE).exists()
                else Record.of(problem=task, settings=settings)
            )
            _require_unchanged(record, task, settings)
            record = _with_limits(record.model_copy(update={"problem": task}), time, generations)
            record = running.run(record, folder, scorer, lambda status: show(_status_text(status, record)))
    assert record.report is not None
    return Run(folder, record, record.report)


def _require_enough_time(scorer: Scorer, time: float) -> None:
    """Refuse a search that would try only a handful of formulas, where there is a cheaper way to pose the problem."""
    task = scorer.task
    needed = _FEWEST_FIRST_STAGES * scorer.fewest_episodes * task.cost() / scorer.workers.count
    if task.cheaper_way and needed > max(time, DEFAULT_SECONDS):
        raise FormulasmithError(
            f"This problem is too large to search in {time:g} s. It needs --time {rounded(1.05 * needed, 2):.0f} "
            f"or more. {task.cheaper_way}"
        )


def _require_unchanged(record: Record, task: Task, settings: Settings) -> None:
    for old, new in ((record.problem, task), (record.settings, settings)):
        if change := first_change(old, new):
            raise FormulasmithError(
                f"Cannot resume: {change}. Repeat the run's own, or choose another --out."
            )


def _with_limits(record: Record, time: float | None, generations: int | None) -> Record:
    if time is None and generations is None:
        if record.status == "unfinished" and (record.time_limit or record.generation_limit):
            return record
        time = DEFAULT_SECONDS
    if generations is not None and generations < record.checkpoint.generations:
        raise FormulasmithError(
            f"The run already has {record.checkpoint.generations:,} generations. Ask for at least that many."
        )
    return record.model_copy(
        update={"time_limit": time and record.seconds + time, "generation_limit": generations}
    )


def _status_text(status: running.Status, record: Record) -> str:
    clock = f"{status.seconds:.0f}" + (f"/{record.time_limit:.0f} s" if record.time_limit else " s")
    if status.finishing:
        return f"{clock}  tuning the baselines and testing the finalists"
    best = (
        f"  training {record.problem.objective.name} {status.best.value:.5g}  {status.best.formula}"
        if status.best
        else ""
    )
    return f"{clock}  generation {status.generations:,}  {status.candidates:,} candidates{best}"

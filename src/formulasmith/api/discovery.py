"""`discover`."""

import math
import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from formulasmith.api.progress import progress_line
from formulasmith.api.rows import heading
from formulasmith.api.runs import Problem, Run, load_problem
from formulasmith.errors import FormulasmithError, printable, require_between
from formulasmith.evaluate.core.model import first_change
from formulasmith.evaluate.core.statistics import Criterion
from formulasmith.evaluate.core.task import Task
from formulasmith.search import running
from formulasmith.search.pacing import Pace, slowness
from formulasmith.search.record import FILE, Record, claimed, new_folder, read_record
from formulasmith.search.rounds import Round
from formulasmith.search.screening import Screen
from formulasmith.search.settings import Settings
from formulasmith.search.warming import compile_kernels

DEFAULT_SECONDS = 60.0
_SECONDS_A_GENERATION = 0.1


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
    if settings.start:
        Screen(task, settings.rising).require_passing(
            [settings.read(text, task.variables) for text in settings.start]
        )
    if progress and task.notes:
        print(*map(printable, heading(task, settings.criterion)), "", sep="\n", file=sys.stderr)

    planned = _with_limits(earlier or Record.of(problem=task, settings=settings), time, generations)
    with running.search_workers(task, workers, scheduler, _expected_seconds(planned)) as pool:
        compile_kernels(task, has_spare_core=pool.count > 1)
        pace = Pace(Round(settings).scorer(task, pool), settings, slowness(task))
        for advice in _advice(pace, planned) if planned is not earlier else ():
            print(advice, file=sys.stderr)
        folder = new_folder(task.name) if out is None else Path(out)
        with claimed(folder, resume), progress_line(progress) as show:
            record = (
                read_record(folder)
                if resume and (folder / FILE).exists()
                else Record.of(problem=task, settings=settings)
            )
            _require_unchanged(record, task, settings)
            record = _with_limits(record.model_copy(update={"problem": task}), time, generations)
            record = running.run(record, folder, pace, lambda status: show(_status_text(status, record)))
    assert record.report is not None
    return Run(folder, record, record.report)


def _advice(pace: Pace, record: Record) -> Iterator[str]:
    """What a user should hear before the search, even without its progress."""
    workers, width = pace.scorer.workers.count, record.settings.width
    if record.time_limit and (too_short := pace.advice(record.time_limit - record.seconds)):
        yield too_short
    if (
        workers > width
        and "width" not in record.settings.model_fields_set
        and record.settings.method != "exhaustive"
    ):
        yield f"This search can keep {width} of the {workers} workers busy. --width {2 * workers} would use them all."


def _expected_seconds(record: Record) -> float:
    generations = (record.generation_limit or math.inf) - record.checkpoint.generations
    return min((record.time_limit or math.inf) - record.seconds, _SECONDS_A_GENERATION * generations)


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

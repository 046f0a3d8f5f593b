"""The `discover` function, which starts or resumes a search, or returns the stored run of an identical one."""

import math
import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Unpack

from formulasmith.api.arguments import PathText, checked, public
from formulasmith.api.loading import Problem, load_problem
from formulasmith.api.progress import progress_line
from formulasmith.api.rows import heading
from formulasmith.api.runs import Run
from formulasmith.errors import FormulasmithError, printable, require_between
from formulasmith.evaluate.core.model import first_change
from formulasmith.evaluate.core.statistics import Criterion
from formulasmith.evaluate.core.task import Task
from formulasmith.evaluate.registry import ProblemSettings
from formulasmith.search import running
from formulasmith.search.options import SearchOptions
from formulasmith.search.pacing import Pace, slowness
from formulasmith.search.record import FILE, Record, claimed, new_folder, read_record
from formulasmith.search.rounds import Round
from formulasmith.search.screening import Screen
from formulasmith.search.settings import Settings
from formulasmith.search.warming import compile_kernels

DEFAULT_SECONDS = 60.0
_SECONDS_A_GENERATION = 0.1


class DiscoverSettings(SearchOptions, ProblemSettings, total=False):
    """The keywords that steer a search, and those that change its problem."""


@public
def discover(
    problem: Problem,
    *,
    time: float | None = None,
    generations: int | None = None,
    out: PathText | None = None,
    resume: bool = False,
    workers: int | None = None,
    scheduler: Any = None,
    progress: bool = True,
    **settings: Unpack[DiscoverSettings],
) -> Run:
    """Search for formulas that do well on a problem, and return the best at each size with tuned baselines.

    problem: A built-in name such as "bernoulli", or anything else that `formulasmith.problem` takes.
    time: The seconds to search for. The default is 60.
    generations: Stop after this many generations instead. With the same seed, that repeats a run exactly.
    out: The folder to save the run in, by default a new one in `runs/`. If it holds the finished run of the same
        problem, settings and limit, that run is returned without a search.
    resume: Continue the run in `out`. `time` is then added to it, and `generations` is its new total.
    workers: How many processes to use, by default one for each core.
    scheduler: The address of a Dask scheduler, or a Dask client, whose workers are used instead.
    progress: Whether to show progress on standard error.
    """
    of_problem = dict(settings)
    given = {name: of_problem.pop(name) for name in Settings.model_fields if name in settings}
    task = load_problem(problem, of_problem)
    if "criterion" in given:
        given["criterion"] = str(Criterion.read(checked("criterion", given["criterion"], str)))
    if time is not None:
        require_between("time", time, 0.1, 10_000_000)
    if generations is not None:
        require_between("generations", generations, 1, 10**9)
    if resume and out is None:
        raise FormulasmithError("--resume needs the run's folder. Give it with --out.")
    stored = _stored_run(Path(out), resume) if out else None
    earlier = stored if resume else None
    search = Settings.of(**(earlier.settings.model_dump() if earlier else {}) | given)
    if earlier:
        _require_unchanged(earlier, task, search)
        task = task.resuming(earlier.problem)
    elif out and resume:
        print(
            printable(f"There is no run in {out} to resume, so this search starts afresh."), file=sys.stderr
        )
    asked = _with_limits(earlier or Record.of(problem=task, settings=search), time, generations)
    if out and stored and not resume:
        return _repeated_run(Path(out), stored, asked, progress)
    _prepare(task, search, progress)
    with running.search_workers(task, workers, scheduler, _expected_seconds(asked)) as pool:
        compile_kernels(task, has_spare_core=pool.count > 1)
        pace = Pace(Round(search).scorer(task, pool), search, slowness(task))
        for advice in _advice(pace, asked) if asked is not earlier else ():
            print(advice, file=sys.stderr)
        folder = new_folder(task.name) if out is None else Path(out)
        with claimed(folder), progress_line(progress) as show:
            if _stored_run(folder, resume) != stored:
                raise FormulasmithError(
                    f"Another search has just written to {folder}. Try again, or choose another --out."
                )
            record = asked.model_copy(update={"problem": task})
            record = running.run(record, folder, pace, lambda status: show(_status_text(status, record)))
    assert record.report is not None
    return Run(folder, record, record.report)


def _stored_run(folder: Path, resume: bool) -> Record | None:
    """Return the record of the run in `folder`, or None if there is none.

    Without `resume`, a run that never finished a generation is ignored, since replacing it loses nothing.
    """
    if not os.path.exists(folder / FILE):
        return None
    record = read_record(folder)
    return record if resume or record.checkpoint.generations else None


def _repeated_run(folder: Path, stored: Record, asked: Record, progress: bool) -> Run:
    """Return the stored run if it is the finished result of the search that is asked for, and raise an error if not.

    This lets a notebook's cell be run again without repeating its search.
    """
    change = first_change(stored.problem, asked.problem) or first_change(stored.settings, asked.settings)
    if change:
        raise FormulasmithError(
            f"{folder} holds an earlier run, and {change}. Choose another --out, or delete that folder."
        )
    if stored.status != "finished" or stored.report is None or _limit(stored) != _limit(asked):
        state = (
            f"of {_limit(stored)}, and this asks for {_limit(asked)}"
            if stored.status == "finished"
            else "that was not finished"
        )
        raise FormulasmithError(
            f"{folder} holds an earlier run {state}. Add --resume to continue it, or choose another --out."
        )
    if progress:
        print(
            printable(f"{folder} already holds this search, finished. These are its results."),
            file=sys.stderr,
        )
    # The two problems match, but only the one that was just given is trusted to execute the user's code.
    problem = asked.problem.resuming(stored.problem)
    return Run(folder, stored.model_copy(update={"problem": problem}), stored.report)


def _limit(record: Record) -> str:
    limits = {"s": record.time_limit, "generations": record.generation_limit}
    return " or ".join(f"{amount:.10g} {unit}" for unit, amount in limits.items() if amount)


def _prepare(task: Task, settings: Settings, progress: bool) -> None:
    """Check the grammar and the starting formulas before any work is done, and print the problem's notes."""
    settings.grammar(task)
    if settings.start:
        starts = [settings.read(text, task.variables) for text in settings.start]
        Screen(task, settings.rising).require_passing(starts)
    if progress and task.notes:
        print(*map(printable, heading(task, settings.criterion)), "", sep="\n", file=sys.stderr)


def _advice(pace: Pace, record: Record) -> Iterator[str]:
    """Yield warnings about too short a time limit or idle workers. They are printed even if progress is off."""
    workers, width = pace.scorer.workers.count, record.settings.width
    if record.time_limit and (too_short := pace.advice(record.time_limit - record.seconds)):
        yield (
            "Most of that time goes to testing the finalists again. Give a longer --time to search further."
            if record.checkpoint.generations
            else too_short
        )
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
    """Return the record with its new limits. An unfinished run keeps its old ones unless others are given."""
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

"""A search from start to finish: its limits, its checkpoints, and Ctrl-C."""

import importlib.metadata
import math
import platform
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from formulasmith.evaluate.core.scorer import Scorer
from formulasmith.formulas.compile_wait import seconds_compiling
from formulasmith.formulas.formula import Formula
from formulasmith.search.evolution import Evolution
from formulasmith.search.finishing import finish, finishing_work
from formulasmith.search.record import FORMAT, Milestone, Record, Report, write_record
from formulasmith.search.warming import warm_up

CHECKPOINT_SECONDS = 2.0
_SYMPY_SECONDS = 0.8
_SIZE_GROWTH = 12
"""About how many times as long each size of an exhaustive search takes as the last."""


class Status(NamedTuple):
    seconds: float
    generations: int
    candidates: int
    best: Milestone | None
    finishing: bool = False


def _clock() -> float:
    """It stands still during a compile, so that a first run searches as long as any other."""
    return time.monotonic() - seconds_compiling()


def run(record: Record, folder: Path, scorer: Scorer, watch: Callable[[Status], None]) -> Record:
    """Continue `record` up to its limits. After Ctrl-C the result is unfinished, with a hurried report."""
    search = Evolution(scorer, record.settings, record.checkpoint)
    versions = {
        name: importlib.metadata.version(name) for name in ("formulasmith", "numpy", "numba", "deap", "cmaes")
    }
    record = record.model_copy(
        update={
            "format": FORMAT,
            "status": "unfinished",
            "versions": versions | {"python": platform.python_version()},
        }
    )
    write_record(folder, record)
    warm_up(
        search.task,
        lambda: search.screen.passing([Formula.of(search.grammar.variables[0])]),
        scorer.workers.count > 1,
    )
    began = saved = _clock()
    earlier, work_before, milestones = record.seconds, scorer.work, list(record.milestones)

    def status(finishing: bool = False) -> Status:
        best = milestones[-1] if milestones else None
        return Status(earlier + _clock() - began, search.generations, search.candidates, best, finishing)

    def save() -> Record:
        changes = {
            "seconds": status().seconds,
            "milestones": tuple(milestones),
            "checkpoint": search.checkpoint(),
        }
        write_record(folder, latest := record.model_copy(update=changes))
        return latest

    def has_time(last_step: float) -> bool:
        if record.time_limit is None or not search.generations:
            return True
        pace = (_clock() - began) / max(scorer.work - work_before, 1e-9) if last_step else 1
        ahead = last_step * (_SIZE_GROWTH if record.settings.method == "exhaustive" else 1)
        ending = _SYMPY_SECONDS + min(pace, 3 / scorer.workers.count) * finishing_work(search)
        return status().seconds + ahead + min(ending, 0.6 * (record.time_limit - earlier)) < record.time_limit

    interrupted, last_step = False, 0.0
    try:
        while (
            search.generations < (record.generation_limit or math.inf)
            and not search.exhausted
            and has_time(last_step)
        ):
            started = _clock()
            search.step()
            last_step = _clock() - started
            best = search.best
            if best and (not milestones or milestones[-1].formula != str(best.formula)):
                value = scorer.sign * best.record.loss
                milestones.append(
                    Milestone(
                        generation=search.generations,
                        seconds=round(status().seconds, 2),
                        value=value,
                        formula=str(best.formula),
                    )
                )
            watch(status())
            if _clock() - saved > CHECKPOINT_SECONDS:
                save()
                saved = _clock()
    except KeyboardInterrupt:
        interrupted = True
    record = save()
    if interrupted and not search.best:
        raise KeyboardInterrupt
    watch(status(finishing=True))
    try:
        findings = finish(search, hurried=interrupted)
    except KeyboardInterrupt:
        if interrupted:
            raise
        interrupted, findings = True, finish(search, hurried=True)
    report = Report(
        generations=search.generations,
        candidates=search.candidates,
        complete_size=search.claimed_size,
        hurried=interrupted,
        best_possible=scorer.best_possible(),
        **findings._asdict(),
    )
    ending = {
        "status": "unfinished" if interrupted else "finished",
        "seconds": status().seconds,
        "report": report,
    }
    write_record(folder, record := record.model_copy(update=ending))
    return record

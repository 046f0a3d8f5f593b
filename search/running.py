"""A search from start to finish: its limits, its checkpoints, and Ctrl-C."""

import contextlib
import importlib.metadata
import math
import multiprocessing
import platform
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from formulasmith.evaluate.core.task import Task
from formulasmith.evaluate.core.workers import OutOfTime, Workers, start_workers, worker_count
from formulasmith.formulas.compile_wait import seconds_compiling
from formulasmith.search.evolution import Evolution
from formulasmith.search.finishing import finish
from formulasmith.search.pacing import Pace
from formulasmith.search.record import FORMAT, Milestone, Record, Report, write_record
from formulasmith.search.warming import load_kernels
lazy from formulasmith.evaluate.core.processes import Processes

CHECKPOINT_SECONDS = 2.0
_CHECKPOINT_SHARE = 0.01
"""Checkpoints are spaced further apart if writing one takes more than this share of the interval."""
WORTH_PROCESSES = 5.0
"""The shortest search, in seconds, that repays the time to start worker processes."""
_SECONDS_A_TREE = 1.5e-7
_WAIT_FOR_READERS = 5.0
"""Seconds that the last write waits for a program that holds the record open."""
_FREE_START = 1.5
"""Seconds that workers may take to start before the time limit counts them."""


class Status(NamedTuple):
    seconds: float
    generations: int
    candidates: int
    best: Milestone | None
    finishing: bool = False


def search_workers(task: Task, count: int | None, scheduler: Any, seconds: float) -> Workers:
    """The workers for a search: processes if it is long enough, because breeding holds the GIL.

    The kind of worker does not change the result.
    """
    can_start_processes = not multiprocessing.current_process().daemon
    if scheduler is None and seconds >= WORTH_PROCESSES and worker_count(count) > 1 and can_start_processes:
        return Processes(task, worker_count(count))
    return start_workers(task, count, scheduler)


def run(record: Record, folder: Path, pace: Pace, watch: Callable[[Status], None]) -> Record:
    """Continue `record` up to its limits. After Ctrl-C the result is unfinished, with a hurried report."""
    libraries = ("formulasmith", "numpy", "numba", "deap", "cmaes")
    versions = {name: importlib.metadata.version(name) for name in libraries} | {
        "python": platform.python_version()
    }
    record = record.model_copy(update={"format": FORMAT, "status": "unfinished", "versions": versions})
    write_record(folder, record)
    going, interrupted = _Running(record, folder, pace), False
    search = going.search
    try:
        going.evolve(watch)
    except KeyboardInterrupt:
        interrupted = True
    search.pause()
    record = going.save()
    if interrupted and not search.best:
        raise KeyboardInterrupt
    watch(going.status(finishing=True))
    try:
        findings = finish(search, hurried=interrupted)
    except KeyboardInterrupt:
        if interrupted:
            raise
        search.pause()
        interrupted, findings = True, finish(search, hurried=True)
    report = Report(
        generations=search.state.generations,
        candidates=search.state.candidates,
        complete_size=search.claimed_size,
        hurried=interrupted,
        best_possible=search.scorer.best_possible(),
        **findings._asdict(),
    )
    ending = {
        "status": "unfinished" if interrupted else "finished",
        "seconds": going.seconds(),
        "report": report,
    }
    write_record(folder, record := record.model_copy(update=ending), _WAIT_FOR_READERS)
    return record


class _Running:
    """A search under a clock: it keeps the time limit, saves checkpoints and notes each new best formula."""

    def __init__(self, record: Record, folder: Path, pace: Pace) -> None:
        self.record, self.folder, self.pace, self.workers = record, folder, pace, pace.scorer.workers
        self.milestones, asked = list(record.milestones), self._clock()
        self.workers.prepare(load_kernels)
        # Start-up counts for at most a fifth of the remaining time. Anything longer is taken to be compiling that we
        # cannot observe, such as that of a user's simulator.
        counted = min(
            max(self._clock() - asked - _FREE_START, 0), ((record.time_limit or 0) - record.seconds) / 5
        )
        self._began = self._clock() - max(counted, 0)
        self.search = Evolution(record.problem, record.settings, self.workers, record.checkpoint)
        self._paced_from = self.seconds()

    def _clock(self) -> float:
        """Seconds on a clock that stops during compiles, so that a first run searches as long as any other."""
        return time.monotonic() - seconds_compiling() - self.workers.seconds_compiling

    def seconds(self) -> float:
        return self.record.seconds + self._clock() - self._began

    def status(self, finishing: bool = False) -> Status:
        state, best = self.search.state, self.milestones[-1] if self.milestones else None
        return Status(self.seconds(), state.generations, state.candidates, best, finishing)

    def save(self) -> Record:
        checkpoint = self.search.state.checkpoint()
        changes = {"seconds": self.seconds(), "milestones": tuple(self.milestones), "checkpoint": checkpoint}
        write_record(self.folder, latest := self.record.model_copy(update=changes))
        return latest

    def evolve(self, watch: Callable[[Status], None]) -> None:
        search, limit = self.search, self.record.generation_limit or math.inf
        next_save = self.seconds() + CHECKPOINT_SECONDS
        while search.state.generations < limit and not search.exhausted:
            try:
                with self._until(self._stopping_time()):
                    search.step(limit)
            except OutOfTime:
                return
            self._note_best()
            watch(self.status())
            if self.seconds() > next_save:
                started = time.thread_time()
                self.save()
                next_save = self.seconds() + min(
                    max(CHECKPOINT_SECONDS, (time.thread_time() - started) / _CHECKPOINT_SHARE),
                    5 * CHECKPOINT_SECONDS,
                )

    def _stopping_time(self) -> float:
        """The time at which the search must stop to leave room for `finish`. The first generation always completes."""
        search, limit = self.search, self.record.time_limit
        if limit is None or not search.state.generations:
            return math.inf
        pace, done = self.pace, search.state.work - self.record.checkpoint.work
        busy = min(self.workers.count, self.record.settings.width)
        # As the work grows, the observed speed outweighs the initial measurement.
        pace = pace._replace(
            slowness=(pace.slowness + busy * (self.seconds() - self._paced_from)) / (1 + done)
        )
        if self.record.settings.method != "exhaustive":
            return limit - pace.finishing_seconds(search.state.work)
        # One size can take all the time that is left, and cannot be stopped while its trees are sorted.
        searched = search.state.work + max(limit - self.seconds(), 0) * busy / pace.slowness
        return limit - pace.finishing_seconds(searched) - _SECONDS_A_TREE * search.next_trees

    @contextlib.contextmanager
    def _until(self, stop: float) -> Iterator[None]:
        """Within the block, make the workers raise OutOfTime once the run's time reaches `stop`."""
        if self.seconds() >= stop:
            raise OutOfTime
        before, self.workers.seconds_left = self.workers.seconds_left, lambda: stop - self.seconds()
        try:
            yield
        finally:
            self.workers.seconds_left = before

    def _note_best(self) -> None:
        best = self.search.best
        if best and (not self.milestones or self.milestones[-1].formula != str(best.formula)):
            self.milestones.append(
                Milestone(
                    generation=self.search.state.generations,
                    seconds=round(self.seconds(), 2),
                    value=self.search.scorer.sign * best.fitness.loss,
                    formula=str(best.formula),
                )
            )

"""Where jobs run."""

import os
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Protocol, TypeVar

from formulasmith.errors import FormulasmithError, require_between

T = TypeVar("T")


def available_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class Workers(Protocol):
    count: int
    shortest_job: float
    """Seconds of work below which a job's overhead is not repaid."""
    longest_job: float

    def map(self, function: Callable[..., T], jobs: Sequence[tuple[Any, ...]]) -> Iterable[T]:
        """`function(shared, *job)` for each job, in order, where `shared` was given when they were made."""

    def close(self) -> None: ...


def start_workers(shared: Any, threads: int | None, scheduler: Any) -> Workers:
    if scheduler is None:
        return Threads(shared, threads)
    if threads is not None:
        raise FormulasmithError("Give either --workers or --scheduler. A cluster uses all of its workers.")
    from formulasmith.evaluate.core.cluster import Cluster

    return Cluster(scheduler, shared)


class Threads:
    """Kernels release the GIL, so threads use all cores. The caller only waits, so Ctrl-C reaches it."""

    shortest_job = 0.001
    longest_job = 0.05
    """Ctrl-C waits for a running kernel."""

    def __init__(self, shared: Any, count: int | None = None) -> None:
        self._shared = shared
        self.count = available_cores() if count is None else count
        require_between("workers", self.count, 1, 1024)
        self._pool = ThreadPoolExecutor(self.count, "formulasmith")

    def map(self, function: Callable[..., T], jobs: Sequence[tuple[Any, ...]]) -> Iterable[T]:
        return self._pool.map(lambda job: function(self._shared, *job), jobs)

    def close(self) -> None:
        self._pool.shutdown(wait=False, cancel_futures=True)

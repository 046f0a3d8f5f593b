"""Where jobs run: the interface of all workers, and the implementations that stay in this process."""

import math
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import dataclass
from typing import Any, Protocol, Self

lazy import loky

from formulasmith.errors import FormulasmithError, require_between
lazy from formulasmith.evaluate.core.cluster import Cluster

ONE_THREAD_EACH = dict.fromkeys(("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "MKL_NUM_THREADS"), "1")
"""The environment of a worker's process. It keeps numerical libraries to one thread, as a worker has one core."""
_running = threading.local()


class Abandoned(Exception):
    """Ends a job whose result is no longer wanted."""


class OutOfTime(Exception):
    """The workers' deadline passed while a result was awaited."""


class Flag(Protocol):
    def is_set(self) -> bool: ...


@dataclass
class Job[T]:
    function: Callable[..., T]
    arguments: tuple[Any, ...]
    future: Any = None


class Workers(ABC):
    """Runs jobs. A job is a call of `function(shared, *arguments)`, with the `shared` that the workers were given."""

    count: int
    shortest_job = 0.001
    """Seconds of work below which a job's overhead is not repaid."""
    longest_job = 0.05
    """The seconds of work that a job should not exceed, because Ctrl-C has to wait for a running kernel."""
    seconds_compiling = 0.0
    """The longest time that any worker in another process has spent compiling."""
    seconds_left: Callable[[], float] = staticmethod(lambda: math.inf)
    """`result` raises OutOfTime once this is below zero."""

    def submit[T](self, function: Callable[..., T], *arguments: Any) -> Job[T]:
        job = Job(function, arguments)
        job.future = self._start(job)
        return job

    def result[T](self, job: Job[T]) -> T:
        while not self._is_done(job, min(max(self.seconds_left(), 0), 0.5)):
            self.require_time()
        return self._value(job)

    def require_time(self) -> None:
        if self.seconds_left() <= 0:
            raise OutOfTime

    def map[T](self, function: Callable[..., T], arguments: Sequence[tuple[Any, ...]]) -> Iterable[T]:
        """Submit a job for each tuple of arguments, and yield the results in order without keeping them."""
        jobs = [self.submit(function, *each) for each in arguments][::-1]
        return (self.result(jobs.pop()) for _ in arguments)

    def prepare(self, warm_up: Callable[[Any], object]) -> None:  # noqa: B027
        """Wait until every other process has called `warm_up(shared)`."""

    @abstractmethod
    def _start(self, job: Job[Any]) -> Any: ...

    def _is_done(self, job: Job[Any], patience: float) -> bool:
        return bool(wait([job.future], patience).done)

    def _value[T](self, job: Job[T]) -> T:
        return job.future.result()  # type: ignore[no-any-return]

    @abstractmethod
    def abandon(self) -> None:
        """End the jobs that are waiting or running. The workers can be used again."""

    @abstractmethod
    def close(self) -> None: ...

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: Any) -> None:
        self.close()


def run_job[T](abandoned: Flag, function: Callable[..., T], *arguments: Any) -> T:
    """Call `function` on a worker's thread. Once `abandoned` is set, the job ends at its next `Inline` call."""
    if abandoned.is_set():
        raise Abandoned
    _running.abandoned = abandoned
    return function(*arguments)


class Inline(Workers):
    """Runs jobs on the caller's own thread, for code that is itself already running on a worker."""

    count = 1
    shortest_job = Workers.longest_job

    def __init__(self, shared: Any) -> None:
        self._shared = shared

    def _start(self, job: Job[Any]) -> None:
        return None

    def result[T](self, job: Job[T]) -> T:
        flag = getattr(_running, "abandoned", None) or threading.Event()
        return run_job(flag, job.function, self._shared, *job.arguments)

    def abandon(self) -> None:
        return None

    def close(self) -> None:
        return None


class Pool(Workers):
    """Workers behind an executor, which share one flag that tells them to abandon their jobs."""

    def __init__(self, abandoned: Any) -> None:
        self._abandoned, self._unfinished = abandoned, set[Future[Any]]()

    def _tracked[T](self, future: Future[T]) -> Future[T]:
        self._unfinished.add(future)
        future.add_done_callback(self._unfinished.discard)
        return future

    def abandon(self) -> None:
        self._abandoned.set()
        try:
            wait(self._unfinished.copy())
        finally:
            self._abandoned.clear()


class Threads(Pool):
    """Worker threads, which use all cores because kernels release the GIL. The caller only waits, so it gets Ctrl-C."""

    def __init__(self, shared: Any, count: int) -> None:
        super().__init__(threading.Event())
        self._shared, self.count = shared, count
        self._pool = ThreadPoolExecutor(count, "formulasmith")

    def _start[T](self, job: Job[T]) -> Future[T]:
        return self._tracked(
            self._pool.submit(run_job, self._abandoned, job.function, self._shared, *job.arguments)
        )

    def close(self) -> None:
        self._abandoned.set()
        self._pool.shutdown(wait=False, cancel_futures=True)


def worker_count(wanted: int | None) -> int:
    """The number of workers: `wanted`, or one for each core that this process may use within any CPU quota."""
    if wanted is None:
        return int(loky.cpu_count())
    require_between("workers", wanted, 1, 1024)
    return wanted


def start_workers(shared: Any, count: int | None, scheduler: Any) -> Workers:
    """Threads, or the workers of a Dask scheduler."""
    if scheduler is None:
        return Threads(shared, worker_count(count))
    if count is not None:
        raise FormulasmithError("Give either --workers or --scheduler. A cluster uses all of its workers.")
    return Cluster(scheduler, shared)


def concurrently[T, R](function: Callable[[T], R], items: Sequence[T]) -> list[R]:
    """Map `function` over `items` with a thread for each.

    This is for calls that mostly wait for workers, so that the workers stay busy while one call prepares its next job.
    """
    pool = ThreadPoolExecutor(max(len(items), 1), "formulasmith-waiting")
    try:
        return list(pool.map(function, items))
    finally:
        pool.shutdown(wait=False, cancel_futures=True)

"""Jobs on a Dask cluster, behind the same interface as threads."""

import logging
import time
import uuid
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from formulasmith.errors import FormulasmithError

try:
    import distributed
except ImportError:
    raise FormulasmithError('A scheduler needs an extra: pip install ".[dask]".') from None

T = TypeVar("T")

_CONNECT_SECONDS = 5
_WAIT_FOR_WORKERS = 600
"""Seconds. A batch queue can take minutes to start or replace its workers."""


class _Share(distributed.WorkerPlugin):  # type: ignore[misc]
    """Carries the task to every worker once, also to those that join later."""

    def __init__(self, shared: Any) -> None:
        self.shared = shared


def _run(function: Callable[..., T], plugin: str, job: "_Opaque") -> T | FormulasmithError:
    try:
        return function(distributed.get_worker().plugins[plugin].shared, *job.job)
    except FormulasmithError as error:
        return error  # raised, it would also fill the worker's log with a traceback


class Cluster:
    shortest_job = 0.02
    longest_job = 0.08

    def __init__(self, scheduler: Any, shared: Any) -> None:
        """`scheduler` is an address or a `distributed.Client`, which then stays open."""
        self._shared, self._plugin = shared, f"formulasmith-{uuid.uuid4().hex}"
        self._owns_client = isinstance(scheduler, str)
        try:
            self._client = (
                distributed.Client(scheduler, timeout=_CONNECT_SECONDS, set_as_default=False)
                if self._owns_client
                else scheduler
            )
        except (OSError, ValueError) as error:
            cause = "nothing answered there" if isinstance(error, OSError) else str(error)
            raise FormulasmithError(
                f"Cannot reach a Dask scheduler at {scheduler}: {cause}. Check that `dask scheduler` is running."
            ) from None
        self._wait_for_workers()
        try:
            self._client.register_plugin(_Share(shared), name=self._plugin)
        except ImportError as error:
            self.close()
            raise FormulasmithError(
                f"A worker failed with {error}. Install this version of formulasmith on all workers."
            ) from None

    def _wait_for_workers(self) -> None:
        began, told = time.monotonic(), False
        while not (threads := sum(self._client.nthreads().values())):
            if time.monotonic() - began > _WAIT_FOR_WORKERS:
                raise FormulasmithError(
                    "The scheduler has no workers. Start some with `dask worker ADDRESS`."
                )
            if not told and time.monotonic() - began > 2:
                logging.getLogger("formulasmith").warning("Waiting for a Dask worker to join.")
                told = True
            time.sleep(0.1)
        self.count: int = threads

    def map(self, function: Callable[..., T], jobs: Sequence[tuple[Any, ...]]) -> list[T]:
        if len(jobs) == 1:  # too little work to be worth a round trip
            return [function(self._shared, *jobs[0])]
        plugin = self._plugin
        futures = self._client.map(
            _run, [function] * len(jobs), [plugin] * len(jobs), [*map(_Opaque, jobs)], pure=False
        )
        try:
            while not self._finished(futures):
                self._wait_for_workers()
            results = self._client.gather(futures)
        except (OSError, distributed.KilledWorker, distributed.CancelledError) as error:
            raise FormulasmithError(
                f"The cluster failed with {type(error).__name__}. A search continues with --resume."
            ) from None
        for result in results:
            if isinstance(result, FormulasmithError):
                raise result
        return list(results)

    @staticmethod
    def _finished(futures: list[Any]) -> bool:
        try:
            for future in futures:
                if not future.done():
                    future.exception(timeout=5)
        except TimeoutError:
            return False
        return True

    def close(self) -> None:
        if self._client.status == "running":
            self._client.unregister_worker_plugin(self._plugin)
        if self._owns_client:
            self._client.close()


class _Opaque:
    """Dask looks inside lists and tuples for its own objects, which is slow and rebuilds named tuples."""

    def __init__(self, job: tuple[Any, ...]) -> None:
        self.job = job

"""Where jobs run."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from formulasmith.errors import require_between

T = TypeVar("T")


def available_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class Threads:
    """Kernels release the GIL, so threads use all cores. The caller only waits, so Ctrl-C reaches it."""

    def __init__(self, count: int | None = None) -> None:
        self.count = available_cores() if count is None else count
        require_between("workers", self.count, 1, 1024)
        self._pool = ThreadPoolExecutor(self.count, "formulasmith")

    def map(self, function: Callable[..., T], shared: Any, jobs: Sequence[tuple[Any, ...]]) -> list[T]:
        """`function(shared, *job)` for each job, in order."""
        return list(self._pool.map(lambda job: function(shared, *job), jobs))

    def close(self) -> None:
        self._pool.shutdown(wait=False, cancel_futures=True)

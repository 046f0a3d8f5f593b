"""Workers in local processes, for jobs that spend much of their time in Python."""

import contextlib
import gc
import os
import signal
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import BrokenExecutor, Future
from typing import Any

import cloudpickle
import loky
from loky.backend import get_context

from formulasmith.errors import FormulasmithError
from formulasmith.evaluate.core.remote import Resident, packed, unpacked
from formulasmith.evaluate.core.workers import ONE_THREAD_EACH, Job, Pool

_MOST_RESTARTS = 3

_resident: Resident


class Processes(Pool):
    """Worker processes. loky starts them without importing the user's main module, so a script needs no main guard."""

    shortest_job = 0.01
    longest_job = 0.1

    def __init__(self, shared: Any, count: int) -> None:
        self.count, self._shared, self._restarts = count, cloudpickle.dumps(shared), 0
        self._lifeline, self._our_end = get_context().Pipe(duplex=False)
        self._restarting = threading.Lock()
        self._launch()

    def _launch(self) -> None:
        # A killed worker may have held the old flag's lock, so each pool has its own.
        super().__init__(get_context().Event())
        # The shared object goes by queue, since a large argument would hold up each start until it had been read.
        self._copies = get_context().Queue()
        self._copies.cancel_join_thread()
        for _ in range(self.count):
            self._copies.put(self._shared)
        given = self._copies, self._abandoned, self._lifeline
        self._pool = loky.ProcessPoolExecutor(
            self.count, initializer=_move_in, initargs=given, env=ONE_THREAD_EACH
        )
        with _ignoring_ctrl_c():
            self._pool.submit(int)  # The first job starts the processes.

    def prepare(self, warm_up: Callable[[Any], object]) -> None:
        list(self.map(warm_up, [()] * self.count))

    def _start(self, job: Job[Any]) -> Future[bytes]:
        try:
            return self._tracked(self._pool.submit(_run, packed(job)))
        except BrokenExecutor as error:
            (failed := Future[bytes]()).set_exception(error)
            return failed

    def _is_done(self, job: Job[Any], patience: float) -> bool:
        if not super()._is_done(job, patience):
            return False
        if not isinstance(job.future.exception(), BrokenExecutor):
            return True
        self._restart_if_broken()
        job.future = self._start(job)
        return False

    def _restart_if_broken(self) -> None:
        with self._restarting:
            try:
                self._pool.submit(int)
            except BrokenExecutor:
                self._restarts += 1
                if self._restarts > _MOST_RESTARTS:
                    raise FormulasmithError(
                        "Worker processes keep dying, perhaps for lack of memory. "
                        "Continue with --resume and fewer --workers."
                    ) from None
                self._pool.shutdown(kill_workers=True)
                self._launch()

    def _value[T](self, job: Job[T]) -> T:
        return unpacked(job.future.result(), self)  # type: ignore[no-any-return]

    def close(self) -> None:
        self._pool.shutdown(kill_workers=True)
        self._copies.close()
        self._lifeline.close()
        self._our_end.close()


@contextlib.contextmanager
def _ignoring_ctrl_c() -> Iterator[None]:
    """Ignore Ctrl-C while workers are launched. A terminal signals them too, and they inherit this from the start."""
    if threading.current_thread() is not threading.main_thread() or not signal.getsignal(signal.SIGINT):
        yield
        return
    before = signal.signal(signal.SIGINT, signal.SIG_IGN)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, before)


def _move_in(copies: Any, abandoned: Any, lifeline: Any) -> None:
    """Set up a new worker process, and load its copy of the shared object."""
    global _resident
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_end_with_parent, args=(lifeline,), daemon=True).start()
    gc.set_threshold(20_000)  # A search makes many tuples and few cycles.
    _resident = Resident(copies.get(), abandoned)


def _end_with_parent(lifeline: Any) -> None:
    """Exit when the parent does. The system closes the parent's end of this pipe however the parent ends."""
    with contextlib.suppress(OSError, EOFError):
        lifeline.recv()
    os._exit(0)


def _run(job: bytes) -> bytes:
    return _resident.run(job)

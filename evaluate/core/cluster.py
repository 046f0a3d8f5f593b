"""Workers on a Dask cluster.

The scheduler holds nothing but a client's jobs, which it drops when that client goes. Each worker is sent the
shared object once, and keeps those of its last few clients.
"""

import contextlib
import functools
import importlib.metadata
import logging
import threading
import time
import uuid
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import cloudpickle

from formulasmith.errors import FormulasmithError
from formulasmith.evaluate.core.remote import Resident, packed, unpacked
from formulasmith.evaluate.core.workers import Abandoned, Job, Workers

try:
    import distributed
except ImportError:
    raise FormulasmithError("A scheduler needs a further package: pip install distributed") from None


_CONNECT_SECONDS = 5
_WAIT_FOR_WORKERS = 600
"""Seconds. A batch queue can take minutes to start or replace its workers."""
_LOOK_EVERY = 2.0
"""Seconds between looks for workers that have joined or left."""
_MOST_RESIDENTS = 8

_residents: dict[str, Resident] = {}
"""The state that a worker's process keeps for each client."""


def _move_in(client: str, shared: bytes, warm_up: Callable[[Any], object] | None) -> float:
    """Load a client's shared object on this worker and warm it up. Return the seconds spent compiling."""
    resident = _residents.get(client) or Resident(shared, threading.Event())
    if warm_up:
        warm_up(resident.shared)
    _residents[client] = resident
    for old in list(_residents)[:-_MOST_RESIDENTS]:
        _residents.pop(old, None)
    return resident.seconds_compiling


def _run(client: str, job: bytes) -> bytes | FormulasmithError | str:
    """Run a job on a worker. A worker that lacks the client's shared object returns its own address instead.

    Our errors are returned, since raising them would fill the worker's log. An abandoned job returns b"".
    """
    if client not in _residents:
        return str(distributed.get_worker().address)
    try:
        return _residents[client].run(job)
    except Abandoned:
        return b""
    except FormulasmithError as error:
        return error


def _abandon(client: str, for_good: bool) -> None:
    if resident := _residents.pop(client, None) if for_good else _residents.get(client):
        flag, resident.abandoned = resident.abandoned, threading.Event()
        assert isinstance(flag, threading.Event)
        flag.set()


@contextlib.contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except TimeoutError:
        raise
    except (OSError, distributed.KilledWorker, distributed.CancelledError) as error:
        raise FormulasmithError(
            f"The cluster failed with {type(error).__name__}. A search continues with --resume."
        ) from None


class Cluster(Workers):
    shortest_job = 0.015
    longest_job = 0.2

    def __init__(self, scheduler: Any, shared: Any) -> None:
        """`scheduler` is an address or a `distributed.Client`, which then stays open."""
        if not isinstance(scheduler, str | distributed.Client):
            raise FormulasmithError(
                f"scheduler must be an address or a Dask Client, not {type(scheduler).__name__}."
            )
        self._shared, self._name = shared, uuid.uuid4().hex
        self._owns_client = isinstance(scheduler, str)
        self._warm_up: Callable[[Any], object] | None = None
        self._invited: dict[str, Any] = {}
        """For each worker's address, the future of the `_move_in` call that loads the shared object there."""
        self._futures, self._looking, self._looked = weakref.WeakSet[Any](), threading.RLock(), 0.0
        try:
            self._client: Any = (
                distributed.Client(scheduler, timeout=_CONNECT_SECONDS, set_as_default=False)
                if self._owns_client
                else scheduler
            )
        except (OSError, ValueError) as error:
            cause = "nothing answered there" if isinstance(error, OSError) else str(error)
            raise FormulasmithError(
                f"Cannot reach a Dask scheduler at {scheduler}: {cause}. Check that `dask scheduler` is running."
            ) from None
        try:
            self._wait_for_a_worker()
        except BaseException:
            self.close()
            raise

    def prepare(self, warm_up: Callable[[Any], object]) -> None:
        self._warm_up = warm_up
        self._invited.clear()
        self._look()
        while not all(future.done() for future in self._invited.values()):
            self._wait_for_a_worker()
            time.sleep(0.02)
        self._wait_for_a_worker()
        compiled = [future.result() for future in self._invited.values() if future.status == "finished"]
        self.seconds_compiling = max(compiled, default=0.0)

    @functools.cached_property
    def _pickled(self) -> bytes:
        return bytes(cloudpickle.dumps(self._shared))

    def _look(self) -> None:
        """Send the shared object to each new worker. One that is still compiling gets no jobs."""
        with self._looking, _explained():
            threads, self._looked = self._client.nthreads(), time.monotonic()
            self._invited = {address: self._invited[address] for address in self._invited.keys() & threads}
            self.count = max(sum(threads.values()), 1)
            if new := [address for address in threads if address not in self._invited]:
                self._require_our_version(new)
            for address in new:
                self._invited[address] = self._client.submit(
                    _move_in, self._name, self._pickled, self._warm_up, workers=[address], pure=False
                )

    def _require_our_version(self, addresses: list[str]) -> None:
        ours = importlib.metadata.version("formulasmith")
        theirs = self._client.run(
            importlib.metadata.version, "formulasmith", workers=addresses, on_error="return"
        )
        for address, version in theirs.items():
            if version != ours and not isinstance(version, OSError):
                has = f"formulasmith {version}" if isinstance(version, str) else "no formulasmith"
                raise FormulasmithError(
                    f"The worker at {address} has {has}, and this machine has {ours}. Install {ours} on all workers."
                )

    def _wait_for_a_worker(self) -> list[str]:
        """Wait until some worker has loaded the shared object, and return the addresses of all that have."""
        began, told = time.monotonic(), False
        while True:
            if time.monotonic() - self._looked > (_LOOK_EVERY if self._invited else 0.1):
                self._look()
            invited = self._invited.copy()
            for future in invited.values():
                if future.status == "error" and not isinstance(future.exception(), distributed.KilledWorker):
                    raise FormulasmithError(f"A worker could not load the problem: {future.exception()}")
            if ready := [address for address, future in invited.items() if future.status == "finished"]:
                return ready
            if not invited and time.monotonic() - began > _WAIT_FOR_WORKERS:
                raise FormulasmithError(
                    "The scheduler has no workers. Start some with `dask worker ADDRESS`."
                )
            if not (invited or told) and time.monotonic() - began > 2:
                logging.getLogger("formulasmith").warning("Waiting for a Dask worker to join.")
                told = True
            time.sleep(0.02)

    def map[T](self, function: Callable[..., T], arguments: Sequence[tuple[Any, ...]]) -> Iterable[T]:
        if len(arguments) == 1:  # A single job is too little work to be worth a round trip.
            return [function(self._shared, *arguments[0])]
        return super().map(function, arguments)

    def _start(self, job: Job[Any]) -> Any:
        where = {"workers": self._wait_for_a_worker(), "allow_other_workers": True}
        with _explained():
            future = self._client.submit(
                _run, self._name, packed(job), pure=False, fifo_timeout="0ms", **where
            )
        self._futures.add(future)
        return future

    def _is_done(self, job: Job[Any], patience: float) -> bool:
        try:
            with _explained():
                if not job.future.done():
                    job.future.exception(timeout=max(patience, 1e-3))
                answer = job.future.result()
        except TimeoutError:
            self._wait_for_a_worker()
            return False
        if isinstance(answer, str):
            with self._looking:
                if answer in self._invited and self._invited[answer].done():
                    del self._invited[answer]
            self._look()
            job.future = self._start(job)
            return False
        job.future = answer
        return True

    def _value[T](self, job: Job[T]) -> T:
        if isinstance(job.future, FormulasmithError):
            raise job.future
        if not job.future:
            raise Abandoned
        return unpacked(job.future, self)  # type: ignore[no-any-return]

    def abandon(self) -> None:
        self._abandon(for_good=False)

    def _abandon(self, for_good: bool) -> None:
        with contextlib.suppress(OSError):
            self._client.cancel(list(self._futures))
            self._client.run(_abandon, self._name, for_good, on_error="ignore")

    def close(self) -> None:
        if self._client.status == "running" and self._invited:
            self._abandon(for_good=True)
        self._invited.clear()
        if self._owns_client:
            self._client.close()

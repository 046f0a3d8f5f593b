"""Sending a job to another process, and getting its result back."""

import pickle
from typing import Any

from formulasmith.evaluate.core.workers import Flag, Job, Workers, run_job
from formulasmith.formulas.compile_wait import seconds_compiling


def packed(job: Job[Any]) -> bytes:
    """The job as bytes. On formulas, plain pickle is several times as fast as what loky and Dask would use."""
    return pickle.dumps((job.function, job.arguments), pickle.HIGHEST_PROTOCOL)


class Resident:
    """What a worker's process keeps between the jobs of one client."""

    def __init__(self, shared: bytes, abandoned: Flag) -> None:
        self.shared, self.abandoned, self._compiled_before = (
            pickle.loads(shared),
            abandoned,
            seconds_compiling(),
        )

    @property
    def seconds_compiling(self) -> float:
        return seconds_compiling() - self._compiled_before

    def run(self, job: bytes) -> bytes:
        function, arguments = pickle.loads(job)
        value = run_job(self.abandoned, function, self.shared, *arguments)
        return pickle.dumps((value, self.seconds_compiling), pickle.HIGHEST_PROTOCOL)


def unpacked(answer: bytes, workers: Workers) -> Any:
    """A job's value, from the bytes that `Resident.run` returned. Also updates `workers.seconds_compiling`."""
    value, compiling = pickle.loads(answer)
    workers.seconds_compiling = max(workers.seconds_compiling, compiling)
    return value

"""The pool of worker processes in which users' simulators run.

A separate process can be killed if an episode never ends, keeps a crash away from the search, and has the user's
global variables to itself. Each thread that has a job borrows one, whether that thread is local or Dask's.
"""

import atexit
import contextlib
import os
import pickle
import subprocess
import sys
import threading
from collections.abc import Mapping
from typing import Any, NamedTuple

from formulasmith.evaluate.core.policies import Family, Policy
from formulasmith.evaluate.core.workers import ONE_THREAD_EACH
from formulasmith.evaluate.own_simulator import baselines
from formulasmith.evaluate.own_simulator.records import Survey
from formulasmith.evaluate.own_simulator.stored_code import Code
from formulasmith.formulas.variables import Variables

# Each process is limited to one thread, and the hash seed fixes the iteration order of a simulator's sets.
_ENVIRONMENT = ONE_THREAD_EACH | {"PYTHONHASHSEED": "0"}
_MOST_LOADED = 40
"""A process that holds this many simulators is replaced, since compiled code is never freed."""


class Specification(NamedTuple):
    """All that a process needs to load a simulator."""

    code: Code
    variables: Variables
    baselines: Mapping[str, str]
    survey: Survey | None
    working_folder: str
    import_folders: tuple[str, ...]

    @property
    def key(self) -> str:
        survey = self.survey and self.survey.model_dump_json()
        return repr((self.code.digest, self.code.folder, [*self.variables], self.baselines, survey))

    @property
    def declared(self) -> list[Family]:
        return baselines.declared(self.baselines, self.variables)

    def policy(self, name: str) -> Policy:
        families = baselines.all_rules(self.baselines, self.variables)
        return next(family.policy() for family in families if family.name == name)


class Died(Exception):
    """The worker process ended before it replied. The argument is its exit status."""


class _Process:
    def __init__(self) -> None:
        self.loaded: set[str] = set()
        self._popen = subprocess.Popen(
            [sys.executable, "-P", "-m", f"{__package__}.worker"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env=os.environ | _ENVIRONMENT,
        )

    def ask(self, request: tuple[Any, ...]) -> Any:
        assert self._popen.stdin and self._popen.stdout
        try:
            self._popen.stdin.write(pickle.dumps(request))
            self._popen.stdin.flush()
            return pickle.load(self._popen.stdout)
        except OSError, EOFError, pickle.UnpicklingError:
            raise Died(self._popen.wait()) from None

    def end(self) -> None:
        self._popen.kill()
        with contextlib.suppress(OSError), self._popen:
            pass


_idle: list[_Process] = []
_lock = threading.Lock()


def ask(given: Specification, key: str, method: str, *arguments: Any) -> Any:
    """Call a method of `worker.Served` in a worker, preferring an idle one that has the simulator loaded.

    `key` is `given.key`, passed separately so that a caller can cache it.
    """
    with _lock:
        _idle.sort(key=lambda process: key in process.loaded)
        waiting = _idle.pop() if _idle else None
    if waiting:
        with contextlib.suppress(Died):  # A worker exits if it has been idle for too long.
            return _answer(waiting, given, key, method, arguments)
    return _answer(_Process(), given, key, method, arguments)


def _answer(
    process: _Process, given: Specification, key: str, method: str, arguments: tuple[Any, ...]
) -> Any:
    to_load = None if key in process.loaded else (given, os.environ | _ENVIRONMENT)
    try:
        reply = process.ask((key, to_load, method, arguments))
    except BaseException:
        process.end()
        raise
    if not isinstance(reply, Exception):
        process.loaded.add(given._replace(survey=reply).key if method == "survey" else key)
    if len(process.loaded) < _MOST_LOADED:
        with _lock:
            _idle.append(process)
    else:
        process.end()
    if isinstance(reply, Exception):
        raise reply
    return reply


@atexit.register
def _end_idle() -> None:
    while _idle:
        _idle.pop().end()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_idle.clear)

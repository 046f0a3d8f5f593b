"""Ending an episode that has stopped making decisions, in a worker process."""

import _thread
import contextlib
import faulthandler
import os
import signal
import threading
import time
from collections.abc import Iterator
from typing import Any

from formulasmith.evaluate.own_simulator.deciding import CALLS, EPISODES, STOP
from formulasmith.evaluate.own_simulator.python_formula import BLOCK, Endless

IDLE_SECONDS = 20.0
"""After this long without a job, a worker ends."""
_LOOK_EVERY = 0.01


class Watchdog:
    """A thread that stops stalled episodes, and ends the worker when it is idle for long or its parent has gone."""

    def __init__(self) -> None:
        self.patience = 0.0
        """Seconds of processor time without a decision after which an episode is ended. 0 outside episodes."""
        self._armed_at, self._arming = 0.0, threading.Lock()
        self._interrupts, self._busy, self._parent = False, threading.Event(), os.getppid()
        # Ctrl-C is for the parent to act on, and this handler ignores it.
        signal.signal(signal.SIGINT, self._interrupt)
        threading.Thread(target=self._watch, daemon=True).start()

    @contextlib.contextmanager
    def job(self) -> Iterator[None]:
        self._busy.set()
        try:
            yield
        finally:
            self._busy.clear()
            self._last_resort()

    @contextlib.contextmanager
    def watching(self, patience: float, interrupts: bool) -> Iterator[None]:
        """Stop the enclosed episodes if they use `patience` seconds of processor time without a decision.

        Compiled code polls the block's STOP. If `interrupts` is set, Python code is interrupted with Endless.
        """
        BLOCK[EPISODES] += 1
        BLOCK[STOP], self.patience, self._interrupts = 0, patience, interrupts
        try:
            yield
        finally:
            self.patience, self._interrupts = 0.0, False

    def _interrupt(self, *_: Any) -> None:
        if self._interrupts and BLOCK[STOP]:
            self._interrupts = False
            raise Endless

    def _watch(self) -> None:
        progress, since = None, 0.0
        while self._busy.wait(IDLE_SECONDS) and os.getppid() == self._parent:
            time.sleep(_LOOK_EVERY)
            patience, now = self.patience, (BLOCK[EPISODES], BLOCK[CALLS])
            if not patience or now != progress:
                progress, since = now, time.process_time()
                self._last_resort()
            elif time.process_time() - since > patience and not BLOCK[STOP]:
                BLOCK[STOP] = 1
                _thread.interrupt_main()
        os._exit(0)

    def _last_resort(self) -> None:
        """Renew or cancel a timer that ends the process and needs no GIL.

        The timer catches an episode that sleeps, or never leaves a C function.
        """
        with self._arming:
            patience = self.patience
            if not patience and self._armed_at:
                self._armed_at = 0.0
                faulthandler.cancel_dump_traceback_later()
            elif patience and time.monotonic() - self._armed_at > 1:
                self._armed_at = time.monotonic()
                faulthandler.dump_traceback_later(10 + 5 * patience, exit=True)

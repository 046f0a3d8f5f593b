"""Waiting for a compile. The wait shows progress, can be interrupted, and does not count as search time."""

import contextlib
import gc
import sys
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait

_NOTICE_AFTER, _NOTICE_EVERY = 0.3, 5.0
_lock = threading.Lock()
_actions: list[Callable[[], None]] = []
_seconds, _next_notice = 0.0, _NOTICE_AFTER
_NEW_WAIT_AFTER = 10.0
"""After this many seconds without compiling, a further wait is announced and counted afresh."""
_wait_began, _last_wait = 0.0, 0.0


def seconds_compiling() -> float:
    """The time that this process has spent waiting for compiles so far."""
    return _seconds


@contextlib.contextmanager
def before_first_compile(action: Callable[[], None]) -> Iterator[None]:
    """Call `action` once, just before the first compile in the block. If all kernels are cached, it is not called."""
    _actions.append(action)
    try:
        yield
    finally:
        _actions.clear()


def waited_for[T](compile_kernel: Callable[[], T]) -> T:
    """Run `compile_kernel` and return its result, printing progress if it takes long.

    It runs on a thread of its own, because LLVM's callbacks would swallow Ctrl-C or be left in a broken state.
    """
    global _seconds, _next_notice, _wait_began, _last_wait
    with _lock:
        if time.monotonic() - _last_wait > _NEW_WAIT_AFTER:
            _wait_began, _next_notice = _seconds, _NOTICE_AFTER
        while _actions:
            _actions.pop()()
        pool, collecting = ThreadPoolExecutor(1, "formulasmith-compiler"), gc.isenabled()
        gc.disable()  # A compile makes millions of objects, and collecting cycles takes a fifth of its time.
        try:
            future = pool.submit(compile_kernel)
            while not future.done():
                started = time.monotonic()
                wait([future], 0.1)
                _seconds += time.monotonic() - started
                if (waited := _seconds - _wait_began) > _next_notice:
                    first = "Compiling kernels. This happens once, and takes some seconds."
                    later = f"Still compiling, {waited:.0f} s so far."
                    print(first if _next_notice == _NOTICE_AFTER else later, file=sys.stderr, flush=True)
                    _next_notice = _NOTICE_EVERY * (1 + waited // _NOTICE_EVERY)
            return future.result()
        finally:
            _last_wait = time.monotonic()
            pool.shutdown(wait=False)
            if collecting:
                gc.enable()

"""The wait for a compile: it shows progress, it can be interrupted, and it is kept off a search's clock."""

import contextlib
import gc
import sys
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from typing import TypeVar

T = TypeVar("T")

_NOTICE_AFTER, _NOTICE_EVERY = 0.3, 5.0
_lock = threading.Lock()
_actions: list[Callable[[], None]] = []
_seconds, _next_notice = 0.0, _NOTICE_AFTER


def seconds_compiling() -> float:
    """In this process so far."""
    return _seconds


@contextlib.contextmanager
def before_first_compile(action: Callable[[], None]) -> Iterator[None]:
    """Do this once, if a kernel that is needed within the block is not in the cache."""
    _actions.append(action)
    try:
        yield
    finally:
        _actions.clear()


def waited_for(compile_kernel: Callable[[], T]) -> T:
    """On a thread of its own, because LLVM's callbacks would swallow Ctrl-C or leave it in a broken state."""
    global _seconds, _next_notice
    with _lock:
        while _actions:
            _actions.pop()()
        pool, collecting = ThreadPoolExecutor(1, "formulasmith-compiler"), gc.isenabled()
        gc.disable()  # A compile makes millions of objects, and looking for cycles among them takes a fifth of it.
        try:
            future = pool.submit(compile_kernel)
            while not future.done():
                started = time.monotonic()
                wait([future], 0.1)
                _seconds += time.monotonic() - started
                if _seconds > _next_notice:
                    first = "Compiling kernels. This happens once, and takes some seconds."
                    later = f"Still compiling, {_seconds:.0f} s so far."
                    print(first if _next_notice == _NOTICE_AFTER else later, file=sys.stderr, flush=True)
                    _next_notice = _NOTICE_EVERY * (1 + _seconds // _NOTICE_EVERY)
            return future.result()
        finally:
            pool.shutdown(wait=False)
            if collecting:
                gc.enable()

"""The decorators of all compiled code, with one set of flags and a cache that is never stale."""

import functools
import hashlib
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import platformdirs
from numba.core import event

F = TypeVar("F", bound=Callable[..., Any])

# Flags are explicit everywhere, because a helper otherwise inherits those of its first caller.
_FLAGS: dict[str, Any] = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
_COMPILED_ELSEWHERE = ("operators.py", "export_best_first.py", "outcomes.py", "own_compiling.py")
"""Files that hold code of the kernels, although they use none of these decorators."""


@functools.cache
def cache_folder() -> Path:
    """Named after all kernel sources: numba itself notices edits to a kernel's own file only."""
    digest = hashlib.sha256()
    here = Path(__file__).parent
    for folder in ("formulas", "grammar", "evaluate"):
        for path in sorted((here.parent / folder).rglob("*.py")):
            source = path.read_bytes()
            if b"formulas.jit" in source or b"numba.extending" in source or path.name in _COMPILED_ELSEWHERE:
                digest.update(source)
    root = os.environ.get("FORMULASMITH_CACHE") or platformdirs.user_cache_dir("formulasmith")
    return Path(root) / digest.hexdigest()[:16]


def kernel(function: F) -> F:
    """A function that Python calls. It releases the GIL, and is compiled once and kept on disk."""
    compiled = numba.njit(**_FLAGS)(function)
    keep_compiled(compiled, cache_folder())
    return cast(F, compiled)


def keep_compiled(compiled: Any, folder: Path) -> None:
    """Cache a numba function in the folder. With nowhere to write, each process compiles for itself."""
    with _caching_in(folder) as writable:
        if writable:
            compiled.enable_caching()
            compile_or_load = compiled.compile

            def locked(signature: Any) -> Any:
                with _lock(folder, compiled.py_func):
                    return compile_or_load(signature)

            compiled.compile = locked


def callback(function: Callable[..., Any], signature: Any) -> Any:
    """A kernel that is compiled at once, and is called through its `address` as a C function."""
    with (
        _caching_in(cache_folder()) as writable,
        _lock(cache_folder(), function) if writable else nullcontext(),
    ):
        return numba.cfunc(signature, cache=writable, error_model="numpy")(function)


@contextmanager
def _caching_in(folder: Path) -> Iterator[bool]:
    shared, numba.config.CACHE_DIR = numba.config.CACHE_DIR, str(folder)
    try:
        with suppress(OSError):
            folder.mkdir(parents=True, exist_ok=True)
        yield os.access(folder, os.W_OK)
    finally:
        numba.config.CACHE_DIR = shared


def _lock(folder: Path, function: Callable[..., Any]) -> Any:
    """Two processes that save one kernel at once can swap its entries. With this the second loads the first's work."""
    import filelock

    return filelock.FileLock(folder / f"{function.__module__}.{function.__qualname__}.lock")


def _inner(function: F, **flags: Any) -> F:
    compiled = numba.njit(**_FLAGS, no_cpython_wrapper=True, **flags)(function)
    # numba would compile it again for each constant that it is called with, which doubles the wait.
    typed = compiled.get_call_template
    compiled.get_call_template = lambda given, named: typed([*map(numba.types.unliteral, given)], named)
    return cast(F, compiled)


def helper(function: F) -> F:
    """A function that kernels call, and that may allocate arrays."""
    return _inner(function)


def hot(function: F) -> F:
    """A function in a kernel's inner loops. It cannot allocate, so it counts no references."""
    return _inner(function, _nrt=False)


def inline(function: F) -> F:
    """Like `hot`, and merged into its callers."""
    return _inner(function, _nrt=False, forceinline=True)


def pasted(function: F) -> F:
    """Like `inline`, but merged before it is optimised, so that a constant operand unrolls its loops."""
    return _inner(function, _nrt=False, inline="always")


class _CompileNotice(event.Listener):  # type: ignore[misc]
    shown = False

    def on_start(self, started: Any) -> None:
        # What is compiled around a user's code has other flags, and is compiled in every process.
        dispatcher = started.data["dispatcher"]
        is_ours = dispatcher.py_func.__module__.startswith("formulasmith.")
        if not self.shown and is_ours and dispatcher.targetoptions.get("no_cfunc_wrapper"):
            self.shown = True
            print("Compiling kernels. This happens once, and takes some seconds.", file=sys.stderr)

    def on_end(self, ended: Any) -> None:
        pass


event.register("numba:compile", _CompileNotice())

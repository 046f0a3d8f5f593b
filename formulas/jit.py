"""The decorators of all compiled code, with one set of flags and a cache that is never stale."""

import functools
import hashlib
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import platformdirs
from numba.core import event

F = TypeVar("F", bound=Callable[..., Any])

# Flags are explicit everywhere, because a helper otherwise inherits those of its first caller.
_FLAGS: dict[str, Any] = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}


@functools.cache
def cache_folder() -> Path:
    """Named after all kernel sources: numba itself notices edits to a kernel's own file only."""
    digest = hashlib.sha256()
    here = Path(__file__).parent
    for folder in ("formulas", "grammar", "evaluate"):
        for path in sorted((here.parent / folder).rglob("*.py")):
            source = path.read_bytes()
            if b"formulas.jit" in source or path.name in ("simd.py", "operators.py"):
                digest.update(source)
    root = os.environ.get("FORMULASMITH_CACHE") or platformdirs.user_cache_dir("formulasmith")
    return Path(root) / digest.hexdigest()[:16]


def kernel(function: F) -> F:
    """A function that Python calls. It releases the GIL, and is compiled once and kept on disk."""
    compiled = numba.njit(**_FLAGS)(function)
    shared, numba.config.CACHE_DIR = numba.config.CACHE_DIR, str(cache_folder())
    try:
        cache_folder().mkdir(parents=True, exist_ok=True)
        if os.access(cache_folder(), os.W_OK):
            compiled.enable_caching()
    except OSError:
        pass  # with nowhere to write, each process compiles for itself
    finally:
        numba.config.CACHE_DIR = shared
    return cast(F, compiled)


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
        if not self.shown and started.data["dispatcher"].py_func.__module__.startswith("formulasmith."):
            self.shown = True
            print("Compiling kernels. This happens once, and takes some seconds.", file=sys.stderr)

    def on_end(self, ended: Any) -> None:
        pass


event.register("numba:compile", _CompileNotice())

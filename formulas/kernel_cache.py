"""Compiled kernels on disk. An entry that is missing, damaged or cannot be written only costs a compile."""

import functools
import hashlib
import os
import pickle
import sys
import uuid
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import numba
import platformdirs
from numba.core import compiler, serialize, sigutils
from numba.core.runtime import rtsys
lazy import filelock

_COMPILED_ELSEWHERE = (
    "operators.py",
    "export_best_first.py",
    "export_estimates.py",
    "normal_gittins.py",
    "outcomes.py",
    "own_compiling.py",
)
"""Files that hold code or constants of the kernels, although they import no decorator."""
_LONGEST_WAIT = 12
"""Seconds to wait for another process's compile. That process may be suspended, so this one then compiles too."""
_CHECKSUM_BYTES = hashlib.sha256().digest_size


@functools.cache
def cache_folder() -> Path:
    """The folder of compiled kernels. Its name is a hash of all kernel sources, so stale code is never loaded."""
    digest = hashlib.sha256()
    here = Path(__file__).parent
    for folder in ("formulas", "grammar", "evaluate"):
        for path in sorted((here.parent / folder).rglob("*.py")):
            source = path.read_bytes()
            if b"formulas.jit" in source or b"from numba" in source or path.name in _COMPILED_ELSEWHERE:
                digest.update(source)
    root = os.environ.get("FORMULASMITH_CACHE") or platformdirs.user_cache_dir("formulasmith")
    return Path(root) / digest.hexdigest()[:16]


class KernelCache:
    """A replacement for numba's cache in a dispatcher.

    numba's cache shares one index between a function's signatures, which two processes can corrupt, and hands a
    damaged file straight to LLVM. Here each signature has a file of its own, which begins with a checksum and is
    replaced atomically.
    """

    def __init__(self, function: Callable[..., Any], folder: Path, codegen: Any) -> None:
        self.cache_path, self._codegen = folder, codegen
        self._name = f"{function.__module__}.{function.__qualname__}"

    def _path(self, signature: Any) -> Path:
        arguments, _ = sigutils.normalize_signature(signature)
        key = str(arguments), self._codegen.magic_tuple(), numba.__version__, sys.version
        return self.cache_path / f"{self._name[-120:]}.{hashlib.sha256(repr(key).encode()).hexdigest()[:16]}"

    def holds(self, signature: Any) -> bool:
        return self._payload(signature) is not None

    def _payload(self, signature: Any) -> bytes | None:
        with suppress(OSError):
            stored = self._path(signature).read_bytes()
            if stored[:_CHECKSUM_BYTES] == hashlib.sha256(stored[_CHECKSUM_BYTES:]).digest():
                return stored[_CHECKSUM_BYTES:]
        return None

    @contextmanager
    def locked(self, signature: Any) -> Iterator[None]:
        """Lock a kernel that is not cached yet, so that another process that needs it waits and then loads it."""
        with ExitStack() as held:
            if not self.holds(signature):
                with suppress(OSError, NotImplementedError):
                    held.enter_context(filelock.FileLock(f"{self._path(signature)}.lock", _LONGEST_WAIT))
            yield

    def load_overload(self, signature: Any, context: Any) -> Any:
        if (payload := self._payload(signature)) is None:
            return None
        rtsys.initialize(context)
        return compiler.CompileResult._rebuild(context, *pickle.loads(payload))

    def save_overload(self, signature: Any, result: Any) -> None:
        if result.library.has_dynamic_globals:  # Its addresses are valid only in this process.
            return
        payload, path = serialize.dumps(result._reduce()), self._path(signature)
        partial = path.with_name(f"{uuid.uuid4().hex}.partial")
        try:
            self.cache_path.mkdir(parents=True, exist_ok=True)
            partial.write_bytes(hashlib.sha256(payload).digest() + payload)
            partial.replace(path)
        except OSError as error:
            _say_once(
                f"Cannot keep compiled kernels in {cache_folder().parent}: {error.strerror}. Every run will compile "
                "them again. Make room there, or set FORMULASMITH_CACHE to another folder."
            )
            with suppress(OSError):
                partial.unlink()


@functools.cache
def _say_once(text: str) -> None:
    print(text, file=sys.stderr)

"""The data files that a user's code reads, so that a change in one is noticed although no trial episode shows it."""

import contextlib
import functools
import hashlib
import os
import stat
import sys
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path, PurePath
from typing import Any

from formulasmith.errors import FormulasmithError, printable
from formulasmith.evaluate.core.digests import reachable
from formulasmith.evaluate.core.own_code import is_own_file
from formulasmith.formulas.kernel_cache import cache_folder

_LONGEST_PATH = 250
_NOT_DATA = (".py", ".pyc", ".log")
_SYSTEM_FOLDERS = ("/proc", "/sys", "/dev", "/etc", "/usr/share", "/usr/lib", "/System")
_SETTINGS_FOLDERS = ("AppData", "Caches", "__pycache__")


def named_files(code: Any) -> list[str]:
    """The existing files whose paths stand in the functions, or in the variables that they use."""
    paths = {
        str(item)
        for item in reachable(code)
        if isinstance(item, PurePath)
        or (isinstance(item, str) and "." in item[1:] and len(item) < _LONGEST_PATH)
    }
    return sorted(filter(os.path.isfile, paths))


def file_digests(paths: Iterable[str]) -> dict[str, str]:
    """A digest of each data file, by its path from the working folder if it lies there. Missing files are left out."""
    here = Path.cwd()
    whole = (Path(os.path.abspath(path)) for path in paths)
    names = sorted(path.relative_to(here) if path.is_relative_to(here) else path for path in whole)
    return {name.as_posix(): found for name in filter(_is_data, names) if (found := _digest(name))}


def changed_files(digests: Mapping[str, str]) -> list[str]:
    """A file that is not here does not count, since the code may find it elsewhere on this machine."""
    return [name for name, stored in digests.items() if _digest(Path(name)) not in (stored, None)]


def require_unchanged(digests: Mapping[str, str]) -> None:
    for name in changed_files(digests):
        raise FormulasmithError(
            f"The data file {printable(name)} has changed since this problem was made. Restore it, or give the "
            "simulator or system itself, and not a run or a problem made from it, to use the file as it is now."
        )


def _is_data(path: Path) -> bool:
    """Libraries read their settings and caches from hidden and system folders, and a run must not record those."""
    whole = path.absolute()
    return (
        is_own_file(str(whole))
        and path.suffix not in _NOT_DATA
        and not any(part.startswith(".") or part in _SETTINGS_FOLDERS for part in path.parts)
        and not any(whole.is_relative_to(folder) for folder in (*_SYSTEM_FOLDERS, str(cache_folder())))
    )


def _digest(path: Path) -> str | None:
    with contextlib.suppress(OSError):
        if stat.S_ISREG((found := path.stat()).st_mode):
            return _hashed(path.absolute(), (found.st_size, found.st_mtime_ns, found.st_ctime_ns))
    return None


@functools.lru_cache(maxsize=4096)
def _hashed(path: Path, version: tuple[int, ...]) -> str:
    """Files are checked before every batch of episodes, so one is read again only if its size or times change."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:16]


class FileWatch:
    """Notes which files this process opens. Python cannot remove the hook, so this is for worker processes only."""

    def __init__(self) -> None:
        self._is_written: dict[str, bool] | None = None
        sys.addaudithook(self._note)

    def _note(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open" and self._is_written is not None and not isinstance(arguments[0], int):
            path = os.path.abspath(os.fsdecode(arguments[0]))
            self._is_written[path] = self._is_written.get(path) or bool(
                arguments[2] & (os.O_WRONLY | os.O_RDWR)
            )

    @contextlib.contextmanager
    def watching(self) -> Iterator[dict[str, bool]]:
        """Gives a dict that fills with each opened path, and whether it was opened for writing."""
        self._is_written = {}
        try:
            yield self._is_written
        finally:
            self._is_written = None

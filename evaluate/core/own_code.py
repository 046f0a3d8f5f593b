"""Running a user's problem file. Only a file that the user names is run; opening a run never does."""

import ast
import builtins
import contextlib
import functools
import importlib.machinery
import itertools
import os
import re
import sys
import sysconfig
import threading
import tokenize
import traceback
import types
from collections.abc import Iterable, Iterator
from pathlib import Path, PurePosixPath
from typing import Any

from formulasmith import errors
from formulasmith.errors import FormulasmithError
from formulasmith.evaluate.core.model import Model

MAX_BYTES = 64 << 20
_PACKAGE_NUMBERS = itertools.count()
LOADING = threading.RLock()


def untrusted(what: str) -> FormulasmithError:
    """The error for a run whose stored code is needed, but has not been trusted."""
    return FormulasmithError(
        f"This needs the code of {what}, which is stored in the run. If you trust the run, add --trust-code."
    )


def without_package(text: str) -> str:
    """The text without the name of the private package in which `Program` runs a user's modules."""
    return re.sub(r"formulasmith_problem_\d+\.", "", text)


def first_line(error: BaseException) -> str:
    return without_package(str(error).strip().partition("\n")[0][:200]) or "no message"


@functools.cache
def is_own_file(path: str) -> bool:
    """Whether a file is the user's, and not part of Python, an installed package or formulasmith."""
    here = Path(__file__).parents[2]
    ours = [str(here / folder) for folder in ("evaluate", "formulas", "grammar", "search")]
    ours.append(os.path.dirname(errors.__file__))
    folders = tuple(os.path.join(folder, "") for folder in (sysconfig.get_path("stdlib"), *ours))
    return not (
        path.startswith((*folders, "<frozen"))
        or re.search(r"(site|dist)-packages|[/\\](numpy|numba|scipy)[/\\]", path)
    )


def is_own(value: types.FunctionType | types.ModuleType | type) -> bool:
    """Whether a function, module or class is the user's."""
    if isinstance(value, types.FunctionType):
        return is_own_file(value.__code__.co_filename)
    name = value.__module__ if isinstance(value, type) else value.__name__
    module = sys.modules.get(name) if isinstance(value, type) else value
    file = getattr(module, "__file__", None)
    return module is None or name == "__main__" or (isinstance(file, str) and is_own_file(file))


def names_used(code: types.CodeType) -> list[str]:
    """The globals and attributes that the code names, in its inner functions too."""
    inner = (
        name for const in code.co_consts if isinstance(const, types.CodeType) for name in names_used(const)
    )
    return sorted({*code.co_names, *inner})


def resolved(namespace: dict[str, Any], names: Iterable[str]) -> dict[str, Any]:
    """Those of `names` that a module's namespace has, with their values.

    A `lazy import` among them is carried out, as its first use would, since the namespace holds only a placeholder.
    """
    for name in (present := [name for name in names if name in namespace]):
        if type(namespace[name]) is types.LazyImportType:
            with contextlib.suppress(ImportError):  # The code may never use it.
                namespace[name] = namespace[name].resolve()
    return {name: namespace[name] for name in present}


class OwnCode(Model):
    """A user's Python file, with the modules beside it that it imports."""

    file_name: str
    source: str
    modules: dict[str, str] = {}
    """The source of each imported module, by its path relative to the file's folder."""

    @staticmethod
    def read(path: Path) -> OwnCode:
        folder, modules = path.resolve().parent, dict[str, str]()
        source = _read_source(path)
        waiting, room = [(path.name, source)], MAX_BYTES - len(source)
        while waiting:
            for file in _imported_files(*waiting.pop()):
                if file not in modules and (folder / file).is_file():
                    modules[file] = _read_source(folder / file, room)
                    waiting.append((file, modules[file]))
                    room -= len(modules[file])
        return OwnCode(file_name=path.name, source=source, modules=dict(sorted(modules.items())))


def _read_source(path: Path, room: int = MAX_BYTES) -> str:
    if path.stat().st_size > room:
        raise FormulasmithError(f"With {path}, the problem's code is over {MAX_BYTES >> 20} MB.")
    try:
        with tokenize.open(path) as file:
            return file.read()
    except UnicodeError, SyntaxError:
        raise FormulasmithError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None


def _imported_files(file: str, source: str) -> Iterator[str]:
    """The paths that the file's import statements could mean, wherever in it they stand."""
    try:
        nodes = list(ast.walk(ast.parse(source)))
    except SyntaxError, ValueError, RecursionError:
        return  # Running it will report the line.
    for node in nodes:
        if not isinstance(node, ast.Import | ast.ImportFrom):
            continue
        start: list[str] = []
        if isinstance(node, ast.ImportFrom):
            start = list(PurePosixPath(file).parts[: -node.level]) if node.level else []
            start += node.module.split(".") if node.module else []
        for alias in node.names:
            for stem in itertools.accumulate([*start, *alias.name.split(".")], "{}/{}".format):
                yield from (f"{stem}/__init__.py", f"{stem}.py")


class Definitions:
    """The names that declare a user's problem, whether a file defined them or the user gave them as objects."""

    def __init__(self, title: str, names: dict[str, Any]) -> None:
        self.title, self.names = title, names
        self.modules: list[types.ModuleType] = []

    def explained(self, error: BaseException) -> str:
        """The error, and the line of the user's code on which it arose."""
        places = [
            f" on line {line}, in {frame.f_code.co_name}"
            for frame, line in traceback.walk_tb(error.__traceback__)
            if is_own_file(frame.f_code.co_filename)
        ]
        return f"{type(error).__name__}{''.join(places[-1:])}: {first_line(error)}"


class Program(Definitions):
    """A user's code once it has run. Its modules live in a package of their own, so no other problem sees them."""

    def __init__(self, code: OwnCode, folder: str) -> None:
        self.code, self.folder = code, Path(folder).resolve()
        self._package = f"formulasmith_problem_{next(_PACKAGE_NUMBERS)}"
        super().__init__(code.file_name, {})
        self._own_names = {PurePosixPath(file).parts[0].removesuffix(".py") for file in code.modules}
        main = sys.modules[self._package] = types.ModuleType(self._package)
        main.__path__, main.__package__ = [str(self.folder)], ""
        if code.modules:
            sys.meta_path.insert(0, self)
        with LOADING, _importing_from(self.folder):
            try:
                self._execute(main, code.file_name, code.source)
                for module in self.modules:  # Lazy imports need the folder too, and may add to this list.
                    resolved(vars(module), vars(module))
            except (Exception, SystemExit) as error:
                raise FormulasmithError(f"{code.file_name} failed with {self.explained(error)}") from None
        self.names = vars(main)

    def explained(self, error: BaseException) -> str:
        files = {str(self.folder / file): f" of {file}" for file in self.code.modules}
        files[str(self.folder / self.code.file_name)] = ""
        places = [
            f" on line {line}{files[frame.f_code.co_filename]}"
            for frame, line in traceback.walk_tb(error.__traceback__)
            if frame.f_code.co_filename in files
        ]
        return f"{type(error).__name__}{''.join(places[-1:])}: {first_line(error)}"

    def _execute(self, module: types.ModuleType, file: str, source: str) -> None:
        module.__file__ = str(self.folder / file)
        vars(module)["__builtins__"] = vars(builtins) | {"__import__": self._import}
        self.modules.append(module)
        exec(compile(source, module.__file__, "exec"), vars(module))  # noqa: S102

    def _import(
        self, name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0
    ) -> Any:
        top = name.partition(".")[0]
        if level or top not in self._own_names:
            return __import__(name, globals, locals, fromlist, level)
        module = __import__(f"{self._package}.{name}", globals, locals, fromlist)
        return module if fromlist else sys.modules[f"{self._package}.{top}"]

    # Python's import system calls the next three, to load the modules from their stored source.

    def find_spec(self, name: str, path: Any, target: Any = None) -> importlib.machinery.ModuleSpec | None:
        package, _, dotted = name.partition(".")
        if package != self._package:
            return None
        stem = dotted.replace(".", "/")
        file = next((file for file in (f"{stem}/__init__.py", f"{stem}.py") if file in self.code.modules), "")
        if not (file or any(other.startswith(f"{stem}/") for other in self.code.modules)):
            return None
        spec = importlib.machinery.ModuleSpec(name, self, loader_state=file)  # type: ignore[arg-type]
        spec.submodule_search_locations = None if file == f"{stem}.py" else [str(self.folder / stem)]
        return spec

    def create_module(self, spec: importlib.machinery.ModuleSpec) -> None:
        return None

    def exec_module(self, module: types.ModuleType) -> None:
        assert module.__spec__
        file = module.__spec__.loader_state
        self._execute(module, file or "__init__.py", self.code.modules.get(file, ""))


@contextlib.contextmanager
def _importing_from(folder: Path) -> Iterator[None]:
    """Put `folder` on `sys.path` for imports that no statement shows, such as pickle's.

    The modules imported from it are removed afterwards, so that no other problem sees them.
    """
    paths, known = set(sys.path), set(sys.modules)
    sys.path.insert(0, str(folder))
    try:
        yield
    finally:
        sys.path.remove(str(folder))
        roots = [folder, *map(Path, set(sys.path) - paths)]
        for name in set(sys.modules) - known:
            top = name.partition(".")[0]
            if top not in known and any(
                (root / file).is_file() for root in roots for file in (f"{top}.py", f"{top}/__init__.py")
            ):
                del sys.modules[name]

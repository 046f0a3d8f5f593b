"""From what a user names (a built-in problem or a file) to a Task."""

import functools
import os
import tomllib
import types
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, cast

from formulasmith.errors import FormulasmithError, require_choice, unknown
from formulasmith.evaluate.core.kinds import Kind
from formulasmith.evaluate.core.own_code import Definitions, OwnCode, Program, resolved
from formulasmith.evaluate.core.policies import Policy
from formulasmith.evaluate.core.results import Result
from formulasmith.evaluate.core.task import Task
from formulasmith.evaluate.mixture import mixed
from formulasmith.evaluate.registry import BUILT_IN, KINDS, task_class
from formulasmith.formulas.formula import Formula
from formulasmith.formulas.jit import require_jit

Source = Any
"""A name, a path, a Task, a module or a dict, an object that some kind takes, or a list of those."""

_BY_SUFFIX = {suffix: kind for kind in KINDS for suffix in kind.suffixes}
_MAX_TEXT_BYTES = 64 << 20


def problem(source: Source, **settings: Any) -> Task:
    """The Task for a built-in name, a Gymnasium id, a file, a DataFrame of past tests or a Task, with `settings`.

    Several sources, further ones in `also`, or several `horizons` are joined into one problem, and a formula must then
    do well on all of them.
    """
    settings = {name: value for name, value in settings.items() if value is not None}
    if (also := settings.pop("also", None)) is not None:
        return problem([*_listed(source), *_listed(also)], **settings)
    if (horizons := settings.pop("horizons", None)) is not None:
        horizons = horizons.tolist() if hasattr(horizons, "tolist") else horizons
        if not isinstance(horizons, list | tuple | range) or not horizons:
            raise FormulasmithError("horizons must be a list, such as [10, 100, 1000].")
        task = problem(source, **settings)
        return problem([problem(task, horizon=horizon) for horizon in horizons])
    # A problem file first adds its own settings, and a list hands them on to each member.
    is_whole = not isinstance(source, list | tuple) and not _is_problem_file(source)
    for kind in KINDS:
        if is_whole and settings.keys() & kind.chosen_by:
            return cast(Task, kind.resolve(kind.built_on)(functools.partial(problem, source), settings))
    if isinstance(source, Task):
        return source.changed(**settings) if settings else source
    if isinstance(source, Formula | Policy | Result) or hasattr(source, "free_symbols"):
        raise FormulasmithError("Give a run or a problem first, and the formula after it.")
    if isinstance(source, Mapping | types.ModuleType):
        return _from_names(source, settings)
    for kind in KINDS:
        if kind.takes(source):
            return _loaded(kind, source, "", settings)
    if not isinstance(source, str | os.PathLike):
        if not isinstance(source, list | tuple) or not source:
            raise FormulasmithError(
                "A problem is a name, a file, a DataFrame, a Simulator, a System, an Mdp, a Gymnasium environment, "
                f"or a list of those, not {repr(source)[:40]}."
            )
        return mixed([problem(member, **settings) for member in source])
    if (name := _built_in_name(source)) in BUILT_IN:
        built_in = BUILT_IN[name]
        return problem(task_class(built_in.task)(name=name, **built_in.settings), **settings)
    return _from_file(Path(source), settings)


def names_a_problem(source: object) -> bool:
    """Whether a name or a path looks like a problem's, as opposed to a run's."""
    return (
        any(kind.takes(source) for kind in KINDS)
        or source in BUILT_IN
        or str(source).lower().endswith((*_BY_SUFFIX, ".toml", ".py"))
    )


def _is_problem_file(source: object) -> bool:
    return isinstance(source, str | os.PathLike) and Path(source).suffix.lower() == ".toml"


def _loaded(kind: Kind, source: object, name: str, settings: dict[str, Any]) -> Task:
    return cast(Task, kind.resolve(kind.load)(source, name, settings))


def _built_in_name(source: str | os.PathLike[str]) -> str:
    return os.fspath(source).strip().lower().replace("_", "-")


def _listed(sources: Source) -> Sequence[Source]:
    return sources if isinstance(sources, list | tuple) else [sources]


def _from_file(path: Path, settings: dict[str, Any]) -> Task:
    readers = {".toml": _from_toml, ".py": _from_python}
    try:
        if not path.suffix and not path.exists():
            raise FormulasmithError(
                f"{unknown('problem', str(path), BUILT_IN)} Or give a .csv, .toml or .py file."
            )
        if path.suffix.lower() in readers:
            return readers[path.suffix.lower()](path, settings)
        if path.suffix.lower() in _BY_SUFFIX:
            return _loaded(_BY_SUFFIX[path.suffix.lower()], path, path.name, settings)
        path.stat()
    except FileNotFoundError as error:
        raise FormulasmithError(f"There is no file {error.filename}. Check the path.") from None
    except OSError as error:
        raise FormulasmithError(f"Cannot read {path}: {error.strerror or error}.") from None
    raise FormulasmithError(
        f"{path} is not a .csv, .csv.gz, .parquet, .xlsx, .toml or .py file. Save it as one."
    )


def _text(path: Path) -> str:
    if path.stat().st_size > _MAX_TEXT_BYTES:
        raise FormulasmithError(
            f"{path} is over {_MAX_TEXT_BYTES >> 20} MB, which is too large for a problem file."
        )
    try:
        return path.read_text("utf-8-sig")
    except UnicodeError:
        raise FormulasmithError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None


def _from_python(path: Path, settings: dict[str, Any]) -> Task:
    require_jit()
    return _from_definitions(Program(OwnCode.read(path), str(path.resolve().parent)), settings)


def _from_names(source: Mapping[str, Any] | types.ModuleType, settings: dict[str, Any]) -> Task:
    """The Task for an imported module, or for a dict with the names that a Python problem file would define."""
    if isinstance(source, Mapping):
        return _from_definitions(Definitions("dict", dict(source)), settings)
    return _from_definitions(Definitions(source.__name__, resolved(vars(source), vars(source))), settings)


def _from_definitions(program: Definitions, settings: dict[str, Any]) -> Task:
    # The best match wins, because a system may have a helper called `episode`, and a simulator one called `step`.
    kind = max(KINDS, key=lambda kind: len(program.names.keys() & kind.python_names))
    if program.names.keys() & kind.python_names:
        return _loaded(kind, program, program.title, settings)
    wanted = [f"`{kind.python_names[0]}`" for kind in KINDS if kind.python_names]
    raise FormulasmithError(
        f"{program.title} does not define {', '.join(wanted[:-1])} or {wanted[-1]}. "
        "`formulasmith init simulator.py` writes a file to start from."
    )


def _from_toml(path: Path, settings: dict[str, Any]) -> Task:
    text = _text(path)
    try:
        written = tomllib.loads(text)
    except (RecursionError, ValueError) as error:
        raise FormulasmithError(f"{path} is not valid TOML: {error}.") from None
    fields = {key.lower().replace("-", "_"): value for key, value in written.items()}
    owners = {key: kind for kind in KINDS for key in kind.toml_keys}
    sources = ("problem", "data", *owners)
    known = {"name", "horizons", *sources, *(key for kind in KINDS for key in kind.settings)}
    try:
        if not fields:
            raise FormulasmithError("it has no settings. `formulasmith init` writes a file to start from.")
        if len(fields) < len(written):
            raise FormulasmithError("a setting is given twice, in different spellings. Remove one.")
        for key in fields:
            require_choice("setting", key, sorted(known))
        if len(given := [key for key in sources if key in fields]) > 1:
            raise FormulasmithError(f"give either `{given[0]}` or `{given[1]}`, not both.")
        fields = {"name": path.name, **fields}
        for key in owners.keys() & given:
            own = {name: fields.pop(name) for name in (key, *owners[key].settings) if name in fields}
            loaded = _loaded(owners[key], {key: own.pop(key)}, path.name, own)
            return problem(loaded, **fields | settings)
        source: Source = str(fields.pop("data", "") or fields.pop("problem", "bernoulli"))
        if _built_in_name(str(source)) not in BUILT_IN:
            source = path.parent / str(source)
            if source.suffix.lower() == ".toml":
                raise FormulasmithError(
                    "a problem file cannot name another. Name a built-in problem, a table or a Python file."
                )
        return problem(source, **fields | settings)
    except FormulasmithError as error:
        raise FormulasmithError(f"{path}: {error}") from None

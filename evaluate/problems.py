"""From what a user names (a built-in problem or a file) to a Task."""

import os
import re
import tomllib
import typing
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, Protocol, cast

from pydantic import Field

from formulasmith.errors import FormulasmithError, require_choice, unknown
from formulasmith.evaluate.catalogue import BUILT_IN, SingleTask
from formulasmith.evaluate.mdp.arrays import OwnMdp
from formulasmith.evaluate.mdp.environments import read_environment
from formulasmith.evaluate.mdp.problem import Mdp
from formulasmith.evaluate.mixture import Mixture
from formulasmith.evaluate.own_code import OwnCode, Program
from formulasmith.evaluate.past_tests.problem import PastTests
from formulasmith.evaluate.past_tests.reading import SUFFIXES, Reading, is_frame
from formulasmith.evaluate.planning.look_ahead import LookAhead
from formulasmith.evaluate.planning.monte_carlo import MonteCarlo
from formulasmith.evaluate.planning.own_system import OwnSystem
from formulasmith.evaluate.task import Task

AnyTask = Annotated[SingleTask | Mixture, Field(discriminator="kind")]


class Frame(Protocol):
    """A DataFrame of pandas or Polars."""

    @property
    def columns(self) -> Any: ...


Source = str | os.PathLike[str] | Task | Frame

_PLANNERS: dict[str, type[Task]] = {"best-first": LookAhead, "mcts": MonteCarlo}
_MDP_ARRAYS = ("transitions", "rewards", "start", "terminal")
_MAX_TEXT_BYTES = 64 << 20


def problem(source: Source | Sequence[Source], **settings: Any) -> Task:
    """A built-in problem, a Gymnasium id, a file, a DataFrame of past tests, or a Task, with `settings` changed.

    Several sources, further ones in `also`, or several `horizons` make one problem, on all of which a
    formula must do well.
    """
    settings = {name: value for name, value in settings.items() if value is not None}
    if (also := settings.pop("also", None)) is not None:
        return problem([*_listed(source), *_listed(also)], **settings)
    if horizons := settings.pop("horizons", None):
        if not isinstance(horizons, list | tuple):
            raise FormulasmithError("horizons must be a list, such as [10, 100, 1000].")
        task = problem(source, **settings)
        return problem([problem(task, horizon=horizon) for horizon in horizons])
    if isinstance(source, Task):
        return _changed(source, settings)
    if is_frame(source):
        return _from_table(source, settings)
    if not isinstance(source, str | os.PathLike):
        if not isinstance(source, list | tuple) or not source:
            raise FormulasmithError("A problem is a name, a file, a DataFrame, or a list of those.")
        tasks = [problem(member, **settings) for member in source]
        members = [
            member for task in tasks for member in (task.members if isinstance(task, Mixture) else [task])
        ]
        names = ", ".join(dict.fromkeys(member.name for member in members))
        return members[0] if len(members) == 1 else Mixture.of(name=names, members=members)
    if (name := _built_in_name(source)) in BUILT_IN:
        kind, defaults = BUILT_IN[name]
        return _changed(kind(name=name, **defaults), settings)
    if isinstance(source, str) and re.fullmatch(r"\w+-v\d+", source):
        return _own_mdp(source, {"environment": source}, settings)
    return _from_file(Path(source), settings)


def _built_in_name(source: str | os.PathLike[str]) -> str:
    return os.fspath(source).strip().lower().replace("_", "-")


def _listed(sources: Source | Sequence[Source]) -> Sequence[Source]:
    return sources if isinstance(sources, list | tuple) else [cast(Source, sources)]


def _changed(task: Task, settings: Mapping[str, Any]) -> Task:
    if not settings:
        return task
    if isinstance(task, Mixture):
        return problem(task.members, **settings)
    kind, fields = type(task), {name: getattr(task, name) for name in task.model_fields_set} | dict(settings)
    if "fixed" in str(settings.get("prior")).lower() and "arms" not in settings:
        fields.pop("arms", None)
    if kind in _PLANNERS.values() and "planner" in fields:
        require_choice("planner", planner := str(fields.pop("planner")), _PLANNERS)
        kind = _PLANNERS[planner]
        fields.pop("kind", None)
    if isinstance(task, Mdp) and {"states", "actions"} & set(fields):
        fields["size"] = (fields.pop("states", task.size[0]), fields.pop("actions", task.size[1]))
    return kind(**fields)


def _from_file(path: Path, settings: dict[str, Any]) -> Task:
    readers = {".toml": _from_toml, ".py": _from_python, **dict.fromkeys(SUFFIXES, _from_table)}
    try:
        if not path.suffix and not path.exists():
            raise FormulasmithError(
                f"{unknown('problem', str(path), BUILT_IN)} Or give a .csv, .toml or .py file."
            )
        if path.suffix.lower() in readers:
            return readers[path.suffix.lower()](path, settings)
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


def _from_table(source: Any, settings: dict[str, Any]) -> Task:
    from formulasmith.evaluate.past_tests.logs import read_log  # Only past tests need Arrow.

    name = source.name if isinstance(source, Path) else "DataFrame"
    reading = Reading(
        **{option: settings.pop(option) for option in Reading.model_fields if option in settings}
    )
    for setting in settings.keys() & {"arms", "prior"}:
        raise FormulasmithError(f"The experiments in {name} decide the {setting}. Leave that setting out.")
    # Try the settings first: a large log takes a while to read.
    PastTests(**{"experiments": [[(1, 0, 0, 0)] * 2], **settings})
    return PastTests(**{"name": name, **read_log(source, reading)._asdict(), **settings})


def _from_python(path: Path, settings: dict[str, Any]) -> Task:
    program = Program(OwnCode.read(path), str(path.resolve().parent))
    names = program.names
    declared: dict[str, Any]
    if "step" not in names and {"transitions", "environment"} & names.keys():
        declared = {
            name: names[name] for name in ("discount", "horizon", "sweeps", "on_terminal") if name in names
        }
        return _own_mdp(path.name, names, declared | settings)
    declared = {name: names[name] for name in ("budget", "planner", "rollout") if name in names}
    return _changed(LookAhead(name=path.name, system=OwnSystem.load(program)), declared | settings)


def _own_mdp(name: str, given: Mapping[str, Any], settings: Mapping[str, Any]) -> Task:
    if "environment" in given:
        for key in given.keys() & _MDP_ARRAYS:
            raise FormulasmithError(
                f"A Gymnasium environment has its own `{key}`. Leave that out, or give arrays."
            )
        world = read_environment(given["environment"])
    else:
        world = OwnMdp.from_arrays(
            **{"rewards": None} | {key: given[key] for key in _MDP_ARRAYS if key in given}
        )
    return _changed(Mdp(name=name, world=world, discount=0.99), settings)


def _from_toml(path: Path, settings: dict[str, Any]) -> Task:
    text = _text(path)
    try:
        written = tomllib.loads(text)
    except (RecursionError, ValueError) as error:
        raise FormulasmithError(f"{path} is not valid TOML: {error}.") from None
    fields = {key.lower().replace("-", "_"): value for key, value in written.items()}
    sources = ("problem", "data", "transitions", "environment")
    known = {name for kind in typing.get_args(SingleTask) for name in kind.model_fields}
    known -= {"kind", "system", "world", "size", "experiments", "remarks"}
    known |= {*sources, *_MDP_ARRAYS, *Reading.model_fields, "horizons", "planner", "states", "actions"}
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
        if given in (["transitions"], ["environment"]):
            arrays = {key: fields.pop(key) for key in (*_MDP_ARRAYS, "environment") if key in fields}
            return problem(_own_mdp(path.name, arrays, {}), **fields | settings)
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

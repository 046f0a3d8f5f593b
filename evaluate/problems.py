"""From what a user names (a built-in problem, a CSV file or a TOML file) to a Task."""

import os
import tomllib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field

from formulasmith.errors import FormulasmithError, unknown
from formulasmith.evaluate.bandit.logs import read_log
from formulasmith.evaluate.bandit.past_tests import PastTests
from formulasmith.evaluate.bandit.problem import Bandit
from formulasmith.evaluate.mixture import Mixture
from formulasmith.evaluate.task import Model, Task

AnyTask = Annotated[Bandit | PastTests | Mixture, Field(discriminator="kind")]
Source = str | os.PathLike[str] | Task

BUILT_IN: dict[str, tuple[type[Task], dict[str, Any]]] = {
    "bernoulli": (Bandit, {}),
    "gaussian": (Bandit, {"rewards": "gaussian", "prior": "normal(0, 1)"}),
    "truncated-gaussian": (Bandit, {"rewards": "truncated-gaussian"}),
    "testbed": (
        Bandit,
        {"rewards": "gaussian", "prior": "normal(0, 1)", "arms": 10, "horizon": 1000, "opening": False},
    ),
}
_MAX_TOML_BYTES = 16 << 20


class _Reading(Model):
    columns: dict[str, str] | None = None
    encoding: str | None = None
    decimal: str | None = None


def problem(source: Source | Sequence[Source], **settings: Any) -> Task:
    """A built-in problem, a `.csv` or `.toml` file, or a Task, with `settings` changed.

    Several sources, further ones in `also`, or several `horizons` make one problem, on all of which a
    formula must do well.
    """
    settings = {name: value for name, value in settings.items() if value is not None}
    if also := settings.pop("also", None):
        return problem([*_listed(source), *_listed(also)], **settings)
    if horizons := settings.pop("horizons", None):
        if not isinstance(horizons, list | tuple):
            raise FormulasmithError("horizons must be a list, such as [10, 100, 1000].")
        task = problem(source, **settings)
        return problem([problem(task, horizon=horizon) for horizon in horizons])
    if isinstance(source, Task):
        return _changed(source, settings)
    if not isinstance(source, str | os.PathLike):
        tasks = [problem(member, **settings) for member in source]
        members = [
            member for task in tasks for member in (task.members if isinstance(task, Mixture) else [task])
        ]
        names = ", ".join(dict.fromkeys(member.name for member in members))
        return members[0] if len(members) == 1 else Mixture.of(name=names, members=members)
    name = os.fspath(source).strip().lower().replace("_", "-")
    if name in BUILT_IN:
        kind, defaults = BUILT_IN[name]
        return _changed(kind(name=name, **defaults), settings)
    path = Path(source)
    try:
        if not path.suffix and not path.exists():
            raise FormulasmithError(
                f"{unknown('problem', str(source), BUILT_IN)} Or give a .csv or .toml file."
            )
        if path.suffix.lower() == ".toml":
            return _from_toml(path, settings)
        if path.suffix.lower() in (".csv", ".tsv", ".txt"):
            return _from_csv(path, settings)
        path.stat()
    except FileNotFoundError as error:
        raise FormulasmithError(f"There is no file {error.filename}. Check the path.") from None
    except OSError as error:
        raise FormulasmithError(f"Cannot read {path}: {error.strerror}.") from None
    raise FormulasmithError(f"{path} is not a .csv or .toml file. Save a spreadsheet as CSV first.")


def _listed(sources: Source | Sequence[Source]) -> Sequence[Source]:
    return [sources] if isinstance(sources, str | os.PathLike | Task) else sources


def _changed(task: Task, settings: Mapping[str, Any]) -> Task:
    if not settings:
        return task
    if isinstance(task, Mixture):
        return problem(task.members, **settings)
    fields = {name: getattr(task, name) for name in task.model_fields_set}
    if "prior" in settings and "fixed" in str(settings["prior"]).lower():
        fields.pop("arms", None)
    return type(task)(**fields | dict(settings))


def _from_csv(path: Path, settings: dict[str, Any]) -> Task:
    reading = _Reading(**{name: settings.pop(name) for name in _Reading.model_fields if name in settings})
    for name in settings.keys() & {"arms", "prior"}:
        raise FormulasmithError(f"The experiments in {path.name} decide the {name}. Leave that setting out.")
    # Try the settings first: a large log takes a while to read.
    PastTests(**{"experiments": [[(1, 0, 0, 0)] * 2], **settings})
    log = read_log(path, reading.columns, reading.encoding, reading.decimal)
    return PastTests(**{"name": path.name, **log._asdict(), **settings})


def _from_toml(path: Path, settings: dict[str, Any]) -> Task:
    if path.stat().st_size > _MAX_TOML_BYTES:
        raise FormulasmithError(
            f"{path} is over {_MAX_TOML_BYTES >> 20} MB, which is too large for a problem file."
        )
    try:
        written = tomllib.loads(path.read_text("utf-8-sig"))
    except (UnicodeError, RecursionError, ValueError) as error:
        raise FormulasmithError(f"{path} is not valid TOML in UTF-8: {error}.") from None
    fields = {key.lower().replace("-", "_"): value for key, value in written.items()}
    try:
        if len(fields) < len(written):
            raise FormulasmithError("a setting is given twice, in different spellings. Remove one.")
        known = {"problem", "data", "horizons", *_Reading.model_fields}
        known |= {name for kind, _ in BUILT_IN.values() for name in kind.model_fields} | {"shrink"}
        for key in fields.keys() - known:
            raise unknown("setting", key, sorted(known - {"kind"}))
        if {"problem", "data"} <= fields.keys():
            raise FormulasmithError("give either `problem` or `data`, not both.")
        base = str(fields.pop("problem", "bernoulli"))
        if base.strip().lower().replace("_", "-") not in BUILT_IN:
            raise unknown("problem", base, BUILT_IN)
        source = path.parent / str(fields.pop("data")) if "data" in fields else base
        if isinstance(source, Path) and source.suffix.lower() == ".toml":
            raise FormulasmithError("`data` must name a CSV file.")
        return problem(source, **{"name": path.name, **fields, **settings})
    except FormulasmithError as error:
        raise FormulasmithError(f"{path}: {error}") from None

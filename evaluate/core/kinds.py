"""How a kind of problem declares itself. Nothing here loads a simulator, so that `--help` is quick."""

import pkgutil
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

Range = int | str | tuple[int, int]
"""A whole number, or a range from which each episode draws, written as "2-10" or (2, 10)."""


class Setting(NamedTuple):
    """What annotates a field of a TypedDict of settings: a keyword in Python, a key in TOML and an option."""

    option_type: Any
    """The type that the command line reads, or None if the setting is no option there."""
    metavar: str | None
    description: str
    option: str = ""
    """The option's name, if it differs from the keyword."""
    read: Callable[[Any], Any] | None = None
    """Converts the option's value to the keyword's."""


class BuiltIn(NamedTuple):
    description: str
    task: str
    """A key of its kind's `tasks`."""
    settings: Mapping[str, Any] = {}


def settings_of(fields: type) -> dict[str, Setting]:
    """The settings that a TypedDict declares."""
    return {name: hint.__metadata__[0] for name, hint in fields.__annotations__.items()}


class Kind(NamedTuple):
    """The names of classes and functions are relative to its package, as in "problem:Bandit"."""

    package: str
    tasks: Mapping[str, str]
    """Its classes of Task, by the `kind` that a run stores."""
    settings: Mapping[str, Setting] = {}
    built_in: Mapping[str, BuiltIn] = {}
    load: str = ""
    """A function from one of the sources below, a name and settings, to a Task."""
    suffixes: tuple[str, ...] = ()
    """Of the files that it reads. The source is the path."""
    python_names: tuple[str, ...] = ()
    """A Python file is of the kind whose names it defines most of. The source is its `Definitions`."""
    toml_keys: tuple[str, ...] = ()
    """A TOML file with one of these is of this kind. The source is a dict with that key."""
    takes: Callable[[object], bool] = lambda source: False
    """Whether any other object is a source of this kind."""
    built_on: str = ""
    """For a kind that is made from another's problem: a function from a loader of that problem, and settings."""
    chosen_by: tuple[str, ...] = ()
    """The settings that ask for it."""
    starters: Mapping[str, str] = {}
    """By suffix, a function that gives the files that `init` writes."""
    public: Mapping[str, str] = {}
    """Its names in the `formulasmith` namespace."""

    def resolve(self, name: str) -> Any:
        return pkgutil.resolve_name(f"{self.package}.{name}")

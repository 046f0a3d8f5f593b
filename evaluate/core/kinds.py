"""How a kind of problem declares itself. Nothing here loads a simulator, so that `--help` is quick."""

import pkgutil
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple


class Setting(NamedTuple):
    """A keyword in Python, a key in a TOML file and, if it has a description, an option of the commands."""

    type: Any = str
    metavar: str | None = None
    description: str = ""
    option: str = ""
    """Its name on the command line, if that is another."""
    read: Callable[[Any], Any] | None = None
    """From what the command line gives to what Python takes."""


class Kind(NamedTuple):
    """The names of classes and functions are relative to its package, as in "problem:Bandit"."""

    package: str
    tasks: Mapping[str, str]
    """Its classes of Task, by the `kind` that a run stores."""
    settings: Mapping[str, Setting] = {}
    built_in: Mapping[str, tuple[str, Mapping[str, Any]]] = {}
    """Each built-in problem's task and settings."""
    load: str = ""
    """A function from one of the sources below, a name and settings, to a Task."""
    suffixes: tuple[str, ...] = ()
    """Of the files that it reads. The source is the path."""
    python_names: tuple[str, ...] = ()
    """A Python file is of the kind whose names it defines most of. The source is the `Program`."""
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

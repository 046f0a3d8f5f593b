"""How a kind of problem declares itself. Nothing here loads a simulator, so that `--help` is quick."""

import functools
import inspect
import pkgutil
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from formulasmith.errors import FormulasmithError, require_choice

Range = int | str | tuple[int, int]
"""A whole number, or a range from which each episode draws, written as "2-10" or (2, 10)."""


class Setting(NamedTuple):
    """Declares a setting, which is a keyword in Python, a key in TOML and a command-line option.

    It annotates a field of a kind's TypedDict of settings.
    """

    option_type: Any
    """The type that the command line reads, or None if the setting is no option there."""
    metavar: str | None
    description: str
    option: str = ""
    """The option's name, if it differs from the keyword."""
    read: Callable[[Any], Any] | None = None
    """Converts the option's value to the keyword's."""


class BuiltIn(NamedTuple):
    """The recipe for a problem that a user can give by name."""

    description: str
    task: str
    """The problem's class, as a key of `Kind.tasks`."""
    settings: Mapping[str, Any] = {}


def declaration[T](cls: type[T]) -> type[T]:
    """Make a class with which users declare a problem answer a wrong call with our own error."""
    initialise, signature = cls.__init__, inspect.signature(cls)

    @functools.wraps(initialise)
    def checked(self: T, *positional: Any, **keywords: Any) -> None:
        for name in keywords:
            require_choice(f"keyword of {cls.__name__}", name, signature.parameters)
        try:
            signature.bind(*positional, **keywords)
        except TypeError as error:
            names = [n if p.kind != p.KEYWORD_ONLY else f"{n}=..." for n, p in signature.parameters.items()]
            raise FormulasmithError(f"Call it as {cls.__name__}({', '.join(names)}): {error}.") from None
        initialise(self, *positional, **keywords)

    cls.__init__ = checked  # type: ignore[method-assign, assignment]
    return cls


def settings_of(fields: type) -> dict[str, Setting]:
    """The settings that a TypedDict declares."""
    return {name: hint.__metadata__[0] for name, hint in fields.__annotations__.items()}


class Kind(NamedTuple):
    """A kind of problem, such as bandits or MDPs: its Task classes, its settings and the sources that it loads.

    Classes and functions are named relative to `package`, as in "problem:Bandit", and imported only when needed.
    """

    package: str
    tasks: Mapping[str, str]
    """The subclasses of Task, by the `kind` that a run stores."""
    settings: Mapping[str, Setting] = {}
    built_in: Mapping[str, BuiltIn] = {}
    load: str = ""
    """The function `load(source, name, settings)` that makes a Task. The next four fields say what a source can be."""
    suffixes: tuple[str, ...] = ()
    """The suffixes of the files that this kind reads. The source is then the path."""
    python_names: tuple[str, ...] = ()
    """The names that its Python files define. The kind with most matches gets a file's `Definitions` as the source."""
    toml_keys: tuple[str, ...] = ()
    """The keys that mark a TOML file as being of this kind. The source is then a dict with that key."""
    takes: Callable[[object], bool] = lambda source: False
    """Whether any other object is a source of this kind."""
    built_on: str = ""
    """For a kind that wraps another kind's problem, the function `(load_inner_problem, settings)` that makes a Task."""
    chosen_by: tuple[str, ...] = ()
    """The settings whose presence selects this kind, and so calls `built_on`."""
    starters: Mapping[str, str] = {}
    """For each file suffix, the function that gives the files that `init` writes."""

    def resolve(self, name: str) -> Any:
        return pkgutil.resolve_name(f"{self.package}.{name}")

"""Options that several commands share."""

import inspect
from collections.abc import Callable, Mapping
from typing import Annotated, Any, TypeVar

import typer

from formulasmith.evaluate.core.kinds import Setting
from formulasmith.evaluate.registry import KINDS

F = TypeVar("F", bound=Callable[..., None])


def option(kind: Any, metavar: str | None, text: str, *names: str) -> Any:
    return Annotated[kind | None, typer.Option(*names, metavar=metavar, help=text, show_default=False)]


RUNNING = {
    "seed": option(int, "N", "The seed of all randomness. [default: 0]"),
    "workers": option(int, "N", "How many processes or threads to use. [default: one a core]"),
}
CLUSTER = {"scheduler": option(str, "ADDRESS", "Run on this Dask scheduler's workers.")}
TRUST = {"trust_code": option(bool, None, "Run the Python code that is stored in the run.", "--trust-code")}
CRITERION = {"criterion": option(str, "TEXT", "mean, cvar(0.95) or quantile(0.95). [default: mean]")}
SEARCH = {
    "max_size": option(int, "N", "The most nodes in a formula. [default: 20]"),
    "method": option(str, "NAME", "evolution, exhaustive or random. [default: evolution]"),
    "variables": option(str, "NAMES", "Use only these variables, as in mean,n,t."),
    "require": option(str, "NAMES", "Variables that every formula must use."),
    "forbid": option(str, "NAMES", "Variables and operators to leave out."),
    "operators": option(str, "NAMES", "Use only these operators, as in '+,/,sqrt'."),
    "define": option(list[str], "TEXT", "An operator of your own, as in 'half(x) = x/2'. Repeatable."),
    "constants": option(str, "NUMBERS", "Use only these constants, as in 1,2,3,5,7."),
    "template": option(str, "FORMULA", "A frame whose ? the search fills, as in 'mean + ?'."),
    "start": option(list[str], "FORMULA", "A formula to start from. Repeatable."),
    "rising": option(str, "NAMES", "Variables as which the formula must never fall, as in mean."),
    "max_depth": option(int, "N", "The greatest depth of a formula's tree."),
    "nesting": option(str, "LIMITS", "How deep operators may nest in themselves, as in log=1,exp=1."),
    "size_penalty": option(float, "X", "What each node costs, in units of the score."),
    "width": option(int, "N", "Generations bred at once. Raise it to use more cores than this. [default: 8]"),
}


def _problem_options() -> dict[str, Any]:
    """Each kind's settings. Where kinds share a name, the help has what each says of it."""
    declared: dict[str, list[Setting]] = {}
    for kind in KINDS:
        for name, setting in kind.settings.items():
            if setting.description:
                declared.setdefault(name, []).append(setting)
    options = {}
    for name, (first, *others) in declared.items():
        flag = (first.option or name).replace("_", "-")
        text, value_type = " ".join(setting.description for setting in (first, *others)), first.type
        if name == "horizon":
            text, value_type = f"{text} Repeat it to do well on several.", list[str]
        options[name] = option(
            value_type, first.metavar, text, f"--{flag}" + f"/--no-{flag}" * (value_type is bool)
        )
    return options


PROBLEM = _problem_options() | {
    "also": option(list[str], "PROBLEM", "Another problem to do well on too. Repeatable.")
}
READERS = {name: setting.read for kind in KINDS for name, setting in kind.settings.items() if setting.read}


def with_options(*groups: Mapping[str, Any]) -> Callable[[F], F]:
    """Declare these options in place of a command's `**options`."""

    def declare(command: F) -> F:
        own = list(inspect.signature(command).parameters.values())[:-1]
        shared = {name: kind for group in groups for name, kind in group.items()}
        added = [
            inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=kind)
            for name, kind in shared.items()
        ]
        command.__signature__ = inspect.Signature([*own, *added])  # type: ignore[attr-defined]
        command.__annotations__ |= shared
        return command

    return declare

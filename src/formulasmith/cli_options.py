"""Options that several commands share, built from the same `Setting` declarations as the Python keywords."""

import inspect
from collections.abc import Callable, Mapping
from typing import Annotated, Any

import typer

from formulasmith.evaluate.core.kinds import Setting, settings_of
from formulasmith.evaluate.registry import KINDS, ProblemSettings, described
from formulasmith.search.options import SearchOptions


def _options(settings: Mapping[str, Setting]) -> dict[str, Any]:
    """Return an annotated typer option for each setting that is available on the command line."""
    options: dict[str, Any] = {}
    for name, setting in settings.items():
        if setting.option_type is not None:
            flag = (setting.option or name).replace("_", "-")
            can_be_off = setting.option_type is bool and name != "trust_code"
            option = typer.Option(
                f"--{flag}/--no-{flag}" if can_be_off else f"--{flag}",
                metavar=setting.metavar,
                help=setting.description + " Repeatable." * (setting.option_type == list[str]),
                show_default=False,
            )
            options[name] = Annotated[setting.option_type | None, option]
    return options


def _problem_settings() -> dict[str, Setting]:
    settings = {
        name: setting._replace(description=described(name, setting))
        for name, setting in settings_of(ProblemSettings).items()
    }
    # A repeated --horizon is the keyword `horizons`.
    return settings | {"horizon": settings["horizon"]._replace(option_type=list[str])}


SEARCH = _options(settings_of(SearchOptions))
PROBLEM = _options(_problem_settings())
CRITERION = {"criterion": SEARCH["criterion"]}
RUNNING = {"seed": SEARCH["seed"]} | _options(
    {"workers": Setting(int, "N", "How many processes or threads to use. [default: one for each core]")}
)
CLUSTER = _options({"scheduler": Setting(str, "ADDRESS", "Run on the workers of this Dask scheduler.")})
READERS = {name: setting.read for kind in KINDS for name, setting in kind.settings.items() if setting.read}


def with_options[F: Callable[..., None]](*groups: Mapping[str, Any]) -> Callable[[F], F]:
    """Return a decorator that shows typer these groups of options in place of a command's `**settings`."""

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

"""Options that several commands share."""

import inspect
from collections.abc import Callable, Mapping
from typing import Annotated, Any, TypeVar

import typer

F = TypeVar("F", bound=Callable[..., None])


def option(kind: Any, metavar: str | None, text: str, *names: str) -> Any:
    return Annotated[kind | None, typer.Option(*names, metavar=metavar, help=text, show_default=False)]


RUNNING = {
    "seed": option(int, "N", "The seed of all randomness. [default: 0]"),
    "workers": option(int, "N", "Threads. [default: one a core]"),
}
CLUSTER = {"scheduler": option(str, "ADDRESS", "Simulate on this Dask scheduler's workers.")}
TRUST = {
    "trust_code": option(bool, None, "Run the Python problem file that is stored in the run.", "--trust-code")
}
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
}
PROBLEM = {
    "arms": option(str, "N", "The number of arms, or a range such as 2-10."),
    "horizon": option(
        list[str], "N", "Pulls or steps; for a bandit, also a range. Repeat it to do well on several."
    ),
    "prior": option(
        str, "TEXT", "uniform(a,b), beta(a,b), normal(m,s) or fixed(m1,m2,...); for an MDP, accurate or flat."
    ),
    "noise": option(float, "X", "The deviation of Gaussian rewards."),
    "opening": option(bool, None, "Whether each arm is first pulled once.", "--opening/--no-opening"),
    "step_size": option(float, "X", "Update the mean with this constant step."),
    "batch": option(int, "N", "Update the counts only every N pulls."),
    "delay": option(int, "N", "Rewards arrive N pulls late."),
    "drift": option(int, "N", "The means move to new values N times an episode."),
    "memory": option(float, "N", "Pulls over which recent_mean and recent_n forget."),
    "budget": option(int, "N", "A planner's expansions or simulations for each decision."),
    "planner": option(str, "NAME", "best-first or mcts."),
    "rollout": option(int, "N", "MCTS's random steps from a new node."),
    "initial": option(
        str, "STARTS", "Where a planner is scored from: a name such as acute, random, or 'y,v'."
    ),
    "function": option(str, "NAME", "One function for function-search, unshifted."),
    "states": option(int, "N", "A random MDP's number of states."),
    "actions": option(int, "N", "A random MDP's number of actions."),
    "discount": option(float, "X", "An MDP's discount."),
    "sweeps": option(int, "N", "Plan an MDP by N sweeps from zero. [default: converge]"),
    "on_terminal": option(str, "NAME", "restart or stop, at an MDP's terminal state."),
    "also": option(list[str], "PROBLEM", "Another problem to do well on too. Repeatable."),
    "column": option(
        list[str],
        "ROLE=NAME",
        "A table's column for experiment, variant, impressions, clicks, rate, percent, reward, sum, mean, std, "
        "variance, squares, user or alike. An empty NAME says that it has none. Repeatable.",
    ),
    "where": option(
        list[str], "NAME=VALUE", "Use only a table's rows with this value, or without it for !=. Repeatable."
    ),
    "cumulative": option(
        bool,
        None,
        "Whether a table's rows are running totals, or are to be added up.",
        "--cumulative/--no-cumulative",
    ),
    "sheet": option(str, "NAME", "A workbook's sheet."),
    "encoding": option(str, "NAME", "A text file's encoding. [default: UTF-8]"),
    "decimal": option(str, "MARK", "A text file's decimal mark, where the file does not show it."),
    "shrink": option(
        bool, None, "Whether a table's observed rates are shrunk. [default: shrink]", "--shrink/--no-shrink"
    ),
}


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

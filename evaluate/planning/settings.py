"""Planners: their settings, their built-in problems, and what a user declares."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Annotated, Any, TypedDict

from formulasmith.evaluate.core.kinds import BuiltIn, Kind, Range, Setting, declaration, settings_of


@declaration
@dataclass(frozen=True, eq=False, repr=False)
class System:
    """A deterministic system of your own for a planner, which goes wherever a problem's name or file does.

    `step(state, action)` returns `(next_state, reward)` or `(next_state, reward, done)`. The state is a NumPy array
    with one number for each of `state_names`, and the action is one of `actions`. `starts` is a list of states, or
    a function that draws one from a NumPy generator. `variables` maps further names that a formula may use to
    functions of the state. `reward_bound` is the highest reward, which the optimistic baseline uses.
    """

    step: Callable[..., Any]
    _: KW_ONLY
    state_names: Sequence[str] | None = None
    actions: Any = None
    discount: float | None = None
    starts: Any = None
    variables: Mapping[str, Callable[..., float]] | None = None
    horizon: int | None = None
    reward_bound: float | None = None
    name: str = ""


class PlanningSettings(TypedDict, total=False):
    horizon: Annotated[Range, Setting(str, "N", "The number of steps that a planner plays.")]
    budget: Annotated[
        int, Setting(int, "N", "A planner's node expansions, or MCTS's simulations, for each decision.")
    ]
    planner: Annotated[str, Setting(str, "NAME", "The planner: best-first or mcts.")]
    rollout: Annotated[int, Setting(int, "N", "The random steps with which MCTS values a new node.")]
    initial: Annotated[
        str | Sequence[Any],
        Setting(
            str,
            "STARTS",
            'The states that a planner is scored from: a named list, random, or states such as "0.5,0; 1,-1".',
        ),
    ]
    function: Annotated[
        str,
        Setting(
            str, "NAME", "The one function that function-search plays. By default it draws them at random."
        ),
    ]


_SYSTEMS = {
    "double-integrator": "A look-ahead tree that steers a cart to the origin.",
    "hiv": "A look-ahead tree that schedules two drugs in a model of HIV infection.",
    "pendulum": "A look-ahead tree that swings a pendulum up.",
}

PLANNING = Kind(
    __package__,
    tasks={
        "best-first": "look_ahead:LookAhead",
        "mcts": "monte_carlo:MonteCarlo",
        "function-search": "monte_carlo:FunctionSearch",
    },
    settings=settings_of(PlanningSettings),
    built_in={
        **{name: BuiltIn(text, "best-first", {"system": name}) for name, text in _SYSTEMS.items()},
        "function-search": BuiltIn(
            "Monte Carlo tree search for the maximum of a noisy function.", "function-search"
        ),
    },
    load="loading:load",
    python_names=("step", "state_names", "starts"),
    takes=lambda source: isinstance(source, System) or callable(source),
)

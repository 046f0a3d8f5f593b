"""Finite MDPs: their settings, their built-in problems, and what a user declares."""

import re
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Annotated, Any, TypedDict

from formulasmith.evaluate.core.kinds import BuiltIn, Kind, Range, Setting, declaration, settings_of

ARRAYS = ("transitions", "rewards", "start", "terminal")


@declaration
@dataclass(frozen=True, eq=False, repr=False)
class Mdp:
    """A finite MDP of your own, which goes wherever a problem's name or file does.

    `transitions[state][action][next_state]` holds probabilities. `rewards` is indexed by state and action, with or
    without the next state. Both may be NumPy arrays or nested lists. `start` is a state or a probability for each
    state, and `terminal` is a list of states or a mask. By default the horizon is long enough for the rest of the
    return to be negligible.
    """

    transitions: Any
    rewards: Any
    _: KW_ONLY
    start: Any = 0
    terminal: Any = ()
    discount: float = 0.99
    horizon: int | None = None
    name: str = "MDP"


class MdpSettings(TypedDict, total=False):
    horizon: Annotated[Range, Setting(str, "N", "The number of steps in an MDP's trajectory.")]
    prior: Annotated[
        str | Sequence[float],
        Setting(str, "TEXT", "An MDP agent's prior over transitions: accurate or flat."),
    ]
    states: Annotated[int, Setting(int, "N", "A random MDP's number of states.")]
    actions: Annotated[Any, Setting(int, "N", "A random MDP's number of actions.")]
    discount: Annotated[float, Setting(float, "X", "An MDP's discount factor.")]
    sweeps: Annotated[
        int,
        Setting(
            int,
            "N",
            "An MDP agent plans by N sweeps of value iteration from zero. 0 plans until it converges.",
        ),
    ]
    on_terminal: Annotated[
        str, Setting(str, "NAME", "What happens in an MDP's terminal state: restart or stop.")
    ]


_ARRAY = Setting(None, None, "For an MDP of your own, the array of that name.")


def is_array(source: object) -> bool:
    return (
        hasattr(type(source), "__array__")
        and getattr(source, "ndim", 0) >= 2
        and not hasattr(source, "columns")
    )


def _is_mdp(source: object) -> bool:
    """Whether it is an Mdp, a Gymnasium id or environment, an array of transitions, or a pair of arrays."""
    if isinstance(source, str):
        return bool(re.fullmatch(r"\w+-v\d+", source))
    is_pair = isinstance(source, tuple | list) and len(source) == 2 and all(map(is_array, source))
    return isinstance(source, Mdp) or hasattr(type(source), "unwrapped") or is_array(source) or is_pair


_BENCHMARK = {
    "chain": "Five-state chains",
    "double-loop": "Two loops of nine states in all",
    "grid": "Grids of 25 states",
}

MDPS = Kind(
    __package__,
    tasks={"mdp": "problem:MdpTask"},
    settings=settings_of(MdpSettings) | dict.fromkeys(ARRAYS, _ARRAY),
    built_in={
        "random-mdp": BuiltIn(
            "Random MDPs with 20 states, 5 actions and sparse rewards.", "mdp", {"discount": 0.995}
        ),
        **{
            name: BuiltIn(
                f"{text}, as MDPs whose transitions are unknown.", "mdp", {"world": name, "horizon": 250}
            )
            for name, text in _BENCHMARK.items()
        },
    },
    load="loading:load",
    python_names=("transitions", "environment"),
    toml_keys=("transitions", "environment"),
    takes=_is_mdp,
)

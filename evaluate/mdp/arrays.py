"""A user's own MDP, as a list of outcomes."""

from collections import defaultdict
from typing import Any, Self

import numpy as np
from pydantic import Field, model_validator

from formulasmith.errors import FormulasmithError, require_between
from formulasmith.evaluate.core.model import Model
from formulasmith.evaluate.mdp.models import FIXED, MdpFamily
from formulasmith.formulas.interpreter import Array

MAX_STATES = 1000
MAX_ACTIONS = 100
MAX_ENTRIES = 8_000_000
"""The limit on states × actions × states. The simulator holds about twelve arrays of that many doubles."""


def require_size(states: int, actions: int) -> None:
    require_between("the number of states", states, 1, MAX_STATES)
    require_between("the number of actions", actions, 2, MAX_ACTIONS)
    require_between("states × actions × states", states * actions * states, 1, MAX_ENTRIES)


def _numbers(name: str, nested: Any, shape: tuple[int, ...]) -> Array:
    """Convert nested lists to a finite array of the given shape. An error names the state and the action at fault."""

    def check(part: Any, place: tuple[int, ...]) -> None:
        where = "".join(
            f", {kind} {number}" for kind, number in zip(("state", "action"), place, strict=False)
        )
        wanted = ("states", "actions", "next states")[len(place)]
        length = len(part) if isinstance(part, list | tuple) or np.ndim(part) else 0
        if length != shape[len(place)]:
            raise FormulasmithError(
                f"{name}{where}: there are {length} entries, but {shape[len(place)]} {wanted}."
            )
        if len(place) + 1 < len(shape):
            for number, inner in enumerate(part):
                check(inner, (*place, number))
            return
        try:
            finite = np.ndim(part) == 1 and bool((np.abs(np.array(part, float)) < 1e15).all())
        except TypeError, ValueError:
            finite = False
        if not finite:
            raise FormulasmithError(f"{name}{where}: an entry is not a finite number.")

    check(nested, ())
    return np.array(nested, float)


def _depth(nested: Any) -> int:
    is_list = isinstance(nested, list | tuple) or np.ndim(nested)
    return 1 + _depth(nested[0]) if is_list and len(nested) else 0


class OwnMdp(Model):
    """A user's finite MDP, in the sparse form that a run stores."""

    states: int
    actions: int
    outcomes: tuple[tuple[int, int, int, float, float], ...] = Field(title="the transitions or rewards")
    """Each row is a state, an action, a next state, a probability and a reward."""
    start: tuple[float, ...]
    terminal: tuple[int, ...] = ()
    observed = ("time_limit",)
    time_limit: int | None = None
    """The step limit registered with the Gymnasium id, if any. It is reported in a note, but not applied."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        require_size(self.states, self.actions)
        for state in (*self.terminal, *(outcome[place] for outcome in self.outcomes for place in (0, 2))):
            require_between("a state's number", state, 0, self.states - 1)
        sums = np.zeros((self.states, self.actions))
        for state, action, successor, chance, _ in self.outcomes:
            require_between("an action's number", action, 0, self.actions - 1)
            if chance < 0:
                raise FormulasmithError(
                    f"transitions, state {state}, action {action}: the probability of state {successor} is negative."
                )
            sums[state, action] += chance
        sums[list(self.terminal)] = 1
        for state, action in np.argwhere(np.abs(sums - 1) > 1e-6)[:1]:
            raise FormulasmithError(
                f"transitions, state {state}, action {action}: "
                f"the probabilities sum to {sums[state, action]:.7g}, not 1."
            )
        if len(self.start) != self.states or min(self.start) < 0 or abs(sum(self.start) - 1) > 1e-6:
            raise FormulasmithError(
                f"start must be a state's number, or {self.states} probabilities that sum to 1."
            )
        return self

    @staticmethod
    def from_arrays(transitions: Any, rewards: Any, start: Any = 0, terminal: Any = ()) -> OwnMdp:
        """Build the MDP from `transitions[s][a][y]`, and `rewards[s][a][y]` or `rewards[s][a]`, for next states y."""
        transitions, rewards = (a.to_numpy() if hasattr(a, "to_numpy") else a for a in (transitions, rewards))
        if _depth(transitions) != 3 or _depth(rewards) not in (2, 3):
            raise FormulasmithError(
                "Give transitions[state][action][next state], and rewards[state][action] with or without [next state]. "
                f"These have {_depth(transitions)} and {_depth(rewards)} dimensions. "
                "For past A/B tests, give a DataFrame with its column names."
            )
        states, actions = len(transitions), len(transitions[0])
        require_size(states, actions)
        shape = (states, actions, states)
        chances = _numbers("transitions", transitions, shape)
        paid = np.broadcast_to(
            _numbers("rewards", rewards, shape[: _depth(rewards)]).reshape(states, actions, -1), shape
        )
        if isinstance(start, int | np.integer) or (isinstance(start, str) and start.isdecimal()):
            require_between("start", int(start), 0, states - 1)
            start = np.eye(states)[int(start)]
        if isinstance(terminal, list | tuple | np.ndarray) and {type(x) for x in terminal} & {bool, np.bool_}:
            terminal = np.flatnonzero(_numbers("terminal", terminal, (states,))).tolist()
        outcomes = [
            (*place, chances[place], paid[place]) for place in map(tuple, np.argwhere(chances).tolist())
        ]
        return OwnMdp.of(states=states, actions=actions, outcomes=outcomes, start=start, terminal=terminal)

    def family(self, discount: float, restarts: bool) -> MdpFamily:
        """The MDP as dense arrays for the simulator.

        A terminal state pays nothing. It leads back to a start if `restarts` is set, and is otherwise absorbing.
        """
        chances, paid = np.zeros((2, self.states, self.actions, self.states))
        by_transition, terminal = defaultdict(list), set(self.terminal)
        for state, action, successor, chance, reward in self.outcomes:
            if chance and state not in terminal:
                chances[state, action, successor] += chance
                by_transition[state, action, successor].append((chance, reward))
        mixed: dict[tuple[int, int], list[tuple[int, float, float]]] = defaultdict(list)
        for place, options in by_transition.items():
            paid[place] = sum(chance / chances[place] * reward for chance, reward in options)
            if len({reward for _, reward in options}) > 1:
                mixed[place[:2]] += [
                    (place[2], chance / chances[place], reward) for chance, reward in options
                ]
        random_rewards = np.zeros((self.states, self.actions, max(map(len, mixed.values()), default=0), 3))
        for pair, rows in mixed.items():
            random_rewards[pair][: len(rows)] = rows
        for state in terminal:
            chances[state] = self.start if restarts else np.eye(self.states)[state]
        zeros = np.zeros_like(paid)
        return MdpFamily(
            FIXED,
            chances,
            paid,
            zeros + 1 / self.states,
            zeros,
            np.array(self.start),
            discount,
            False,
            float(max(paid.max(), random_rewards[..., 2].max(initial=0))),
            random_rewards,
        )

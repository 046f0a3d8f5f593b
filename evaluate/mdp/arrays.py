"""A user's own MDP, from arrays or from a Gymnasium toy-text environment."""

from typing import Any, Self

import numpy as np
from pydantic import model_validator

from formulasmith.errors import FormulasmithError, require_between
from formulasmith.evaluate.mdp.models import FIXED, Family
from formulasmith.evaluate.model import Model
from formulasmith.formulas.interpreter import Array

MAX_STATES = 1000
MAX_ACTIONS = 100
MAX_ENTRIES = 8_000_000
"""States × actions × states. A simulator holds about twelve arrays of that many doubles."""


def require_size(states: int, actions: int) -> None:
    require_between("the number of states", states, 1, MAX_STATES)
    require_between("the number of actions", actions, 2, MAX_ACTIONS)
    require_between("states × actions × states", states * actions * states, 1, MAX_ENTRIES)


def _numbers(name: str, nested: Any, shape: tuple[int, ...]) -> Array:
    """As an array of that shape. Where it has another, the error names the state and the action."""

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
        except (TypeError, ValueError):
            finite = False
        if not finite:
            raise FormulasmithError(f"{name}{where}: an entry is not a finite number.")

    check(nested, ())
    return np.array(nested, float)


def _depth(nested: Any) -> int:
    is_list = isinstance(nested, list | tuple) or np.ndim(nested)
    return 1 + _depth(nested[0]) if is_list and len(nested) else 0


class OwnMdp(Model):
    states: int
    actions: int
    outcomes: tuple[tuple[int, int, int, float, float], ...]
    """State, action, next state, probability and reward."""
    start: tuple[float, ...]
    terminal: tuple[int, ...] = ()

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
    def from_arrays(transitions: Any, rewards: Any, start: Any = 0, terminal: Any = ()) -> "OwnMdp":
        """`transitions[s][a][y]`, and `rewards[s][a][y]` or `rewards[s][a]`."""
        if _depth(transitions) != 3 or _depth(rewards) not in (2, 3):
            raise FormulasmithError(
                "Give transitions[state][action][next state], and rewards[state][action] with or without [next state]."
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
        outcomes = [
            (*place, chances[place], paid[place]) for place in map(tuple, np.argwhere(chances).tolist())
        ]
        return OwnMdp.of(states=states, actions=actions, outcomes=outcomes, start=start, terminal=terminal)

    @staticmethod
    def from_environment(environment: Any) -> "OwnMdp":
        """`environment` is a Gymnasium id, or an environment that was already made."""
        if isinstance(environment, str):
            try:
                import gymnasium
            except ImportError:
                raise FormulasmithError(
                    'Gymnasium environments need an extra: pip install ".[gym]".'
                ) from None
            try:
                # An id with a colon would import a module.
                environment = gymnasium.make(gymnasium.spec(environment))
            except gymnasium.error.Error as error:
                raise FormulasmithError(f"Gymnasium cannot make {environment!r}: {error}") from None
        inner = getattr(environment, "unwrapped", None)
        if inner is None or not hasattr(inner, "P") or not hasattr(inner, "initial_state_distrib"):
            raise FormulasmithError(
                "That environment does not list its transitions. Use a toy-text one, such as FrozenLake-v1."
            )
        listed = [
            (s, a, *outcome)
            for s, row in inner.P.items()
            for a, outcomes in row.items()
            for outcome in outcomes
        ]
        return OwnMdp.of(
            states=len(inner.P),
            actions=len(inner.P[0]),
            outcomes=[(s, a, y, chance, reward) for s, a, chance, y, reward, _ in listed],
            start=inner.initial_state_distrib.tolist(),
            terminal=sorted({int(y) for _, _, _, y, _, done in listed if done}),
        )

    def family(self, discount: float, restarts: bool) -> Family:
        """A terminal state pays nothing more. It leads back to a start, or else holds the agent for good."""
        chances, paid = np.zeros((2, self.states, self.actions, self.states))
        for state, action, successor, chance, reward in self.outcomes:
            chances[state, action, successor] += chance
            paid[state, action, successor] += chance * reward
        paid = np.divide(paid, chances, out=paid, where=chances > 0)
        for state in self.terminal:
            chances[state], paid[state] = self.start if restarts else np.eye(self.states)[state], 0
        zeros = np.zeros_like(paid)
        return Family(
            FIXED,
            chances,
            paid,
            zeros + 1 / self.states,
            zeros,
            np.array(self.start),
            discount,
            False,
            max(float(paid.max()), 0.0),
        )

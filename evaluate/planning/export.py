import copy
import functools
from collections.abc import Callable, Sequence
from typing import Any


class Planner:
    """The base of a planner: it holds the actions, the discount and the budget, and calls your step function."""

    formula: Callable[..., float]
    variables: tuple[str, ...]
    actions: Sequence[Any] | None
    """The actions, or None if they could not be written into this file and must be passed to the constructor."""
    discount: float
    budget: int
    state_types: tuple[str, ...] = ()
    """The types in which `step` accepts a state, preferred first. If empty, states keep the type that they have."""

    def __init__(
        self, step: Callable[[Any, Any], Any], actions: Sequence[Any] | None, budget: int | None
    ) -> None:
        actions = self.actions if actions is None else actions
        if actions is None:
            raise ValueError("The actions could not be written into this file. Call Policy(step, actions).")
        self.step, self.choices = step, list(actions)
        self.actions, self.budget = actions, self.budget if budget is None else budget
        self.copy_of: Callable[[Any], Any] = copy.copy
        if self.state_types:
            try:
                import numpy

                self.copy_of = functools.partial(numpy.array, dtype=float)
            except ImportError:
                if "list" not in self.state_types:
                    raise ImportError("This step takes a NumPy array. Install NumPy.") from None
                self.copy_of = lambda state: [float(x) for x in state]

    def outcome(self, state: Any, action: Any) -> tuple[Any, float, bool]:
        """The next state, the reward and `done`. Both states are copied, since `step` may modify or reuse them."""
        after, reward, *done = self.step(self.copy_of(state), action)
        return self.copy_of(after), float(reward), any(done)

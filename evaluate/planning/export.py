import copy
import functools
from collections.abc import Callable, Sequence
from typing import Any


class Planner:
    """What both planners know of the system, and how they call its step function."""

    formula: Callable[..., float]
    variables: tuple[str, ...]
    actions: Sequence[Any] | None
    """None if they could not be written into this file."""
    discount: float
    budget: int
    state_types: tuple[str, ...] = ()
    """What `step` can take a state as, the first for choice. With none, it gets what it returned."""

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
        """`step` may change the state that it gets and reuse the one that it gives, so both are copies."""
        after, reward, *done = self.step(self.copy_of(state), action)
        return self.copy_of(after), float(reward), any(done)

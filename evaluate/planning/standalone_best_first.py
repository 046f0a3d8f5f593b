import heapq
import math  # noqa: F401, the formula's helpers use it
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple


class Node(NamedTuple):
    state: Any
    depth: int
    gain: float
    first_action: Any
    parent: int


class BestFirstPlanner:
    """Grows a look-ahead tree by expanding the node on which `formula` is largest.

        policy = Policy(step)        # step(state, action) gives (next_state, reward), and may add `done`
        action = policy.act(state)

    `extras` maps each variable of your own to its function of the state.
    """

    formula: Callable[..., float]
    variables: tuple[str, ...]
    state_names: tuple[str, ...]
    actions: Sequence[Any]
    discount: float
    budget: int

    def __init__(
        self,
        step: Callable[[Any, Any], Any],
        actions: Sequence[Any] | None = None,
        budget: int | None = None,
        extras: Mapping[str, Callable[[Any], float]] | None = None,
    ) -> None:
        self.step = step
        self.actions = self.actions if actions is None else actions
        self.budget = self.budget if budget is None else budget
        self.extras = {name: function for name, function in (extras or {}).items() if name in self.variables}
        known = {"depth", "reward", "gain", "discount", *self.state_names, *self.extras}
        if missing := [name for name in self.variables if name not in known]:
            raise ValueError(f"The formula needs a function in `extras` for: {', '.join(missing)}.")

    def tree(self, state: Any) -> list[Node]:
        """The nodes in the order in which they were created, the root first."""
        nodes = [Node(state, 0, 0.0, None, -1)]
        waiting = [(False, 0.0, 0)]  # NaN last, then the highest score, then the oldest
        for _ in range(self.budget):
            if not waiting:
                break
            number = heapq.heappop(waiting)[2]
            parent = nodes[number]
            for action in self.actions:
                after, reward, *done = self.step(parent.state, action)
                depth, gain = parent.depth + 1, parent.gain + self.discount**parent.depth * reward
                nodes.append(Node(after, depth, gain, parent.first_action if number else action, number))
                if not any(done):
                    values = dict(zip(self.state_names, map(float, after), strict=True))
                    values.update(
                        depth=depth, reward=float(reward), gain=float(gain), discount=self.discount**depth
                    )
                    values.update((name, float(function(after))) for name, function in self.extras.items())
                    score = self.formula(*(values[name] for name in self.variables))
                    heapq.heappush(
                        waiting, (score != score, -score if score == score else 0.0, len(nodes) - 1)
                    )
        return nodes

    def act(self, state: Any) -> Any:
        """The first action on the path with the largest discounted sum of rewards."""
        return max(self.tree(state)[1:], key=lambda node: node.gain).first_action

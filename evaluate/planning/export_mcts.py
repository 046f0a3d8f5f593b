import math
import random
from collections.abc import Callable, Sequence
from typing import Any

from formulasmith.evaluate.planning.export import Planner


class Node:
    def __init__(self, state: Any, reward: float = 0.0, done: bool = False, action: Any = None) -> None:
        self.state, self.reward, self.done, self.action = state, reward, done, action
        self.children: list[Node] = []
        self.untried: list[Any] | None = None
        self.visits, self.total, self.squares = 0, 0.0, 0.0


class MonteCarloPlanner(Planner):
    """Monte Carlo tree search that descends to the child on which `formula` is largest.

        policy = Policy(step)        # step(state, action) gives (next_state, reward), and may add `done`
        action = policy.act(state)

    `evaluate(state)` may replace the random rollout that values a new node.
    """

    rollout: int

    def __init__(
        self,
        step: Callable[[Any, Any], Any],
        actions: Sequence[Any] | None = None,
        budget: int | None = None,
        evaluate: Callable[[Any], float] | None = None,
        seed: int | None = None,
    ) -> None:
        super().__init__(step, actions, budget)
        self.evaluate = evaluate
        self._random = random.Random(seed)

    def tree(self, state: Any) -> Node:
        """Run `budget` simulations from the state, and return the root of the search tree."""
        root = Node(state)
        for _ in range(self.budget):
            path = [root]
            while len(path[-1].children) == len(self.choices):
                path.append(self._select(path[-1], len(path)))
            if not path[-1].done:
                path.append(self._expand(path[-1]))
            value = self._value(path[-1])
            for node in reversed(path):
                value = node.reward + self.discount * value
                node.visits, node.total, node.squares = (
                    node.visits + 1,
                    node.total + value,
                    node.squares + value * value,
                )
        return root

    def act(self, state: Any) -> Any:
        """The root's most visited action."""
        return max(self.tree(state).children, key=lambda child: (child.visits, self._random.random())).action

    def _select(self, node: Node, depth: int) -> Node:
        def rank(child: Node) -> tuple[bool, float, float]:
            mean = child.total / child.visits
            std = math.sqrt(max(child.squares / child.visits - mean * mean, 0))
            values = {"mean": mean, "std": std, "n": child.visits, "t": node.visits, "depth": depth}
            score = self.formula(*(values[name] for name in self.variables))
            return score == score, score if score == score else 0.0, self._random.random()

        return max(node.children, key=rank)

    def _expand(self, node: Node) -> Node:
        if node.untried is None:
            node.untried = self._random.sample(self.choices, len(self.choices))
        action = node.untried.pop()
        node.children.append(Node(*self.outcome(node.state, action), action))
        return node.children[-1]

    def _value(self, node: Node) -> float:
        if node.done:
            return 0.0
        if self.evaluate:
            return self.evaluate(self.copy_of(node.state))
        state, value, weight = node.state, 0.0, 1.0
        for _ in range(self.rollout):
            state, reward, done = self.outcome(state, self._random.choice(self.choices))
            value, weight = value + weight * reward, weight * self.discount
            if done:
                break
        return value

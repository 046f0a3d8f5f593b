import heapq
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from formulasmith.evaluate.planning.export import Planner


class Node(NamedTuple):
    """A node of the tree. `gain` is the discounted sum of rewards from the root, and `parent` is an index."""

    state: Any
    depth: int
    gain: float
    first_action: Any
    parent: int
    reward: float = 0.0
    done: bool = False


def floor_under(reward: float, done: bool) -> float:
    """The reward floor that one reward implies: slightly below a negative reward, and otherwise 0.

    The margin makes a path beat its own prefix. A reward that ends the episode is paid only once, so it contributes
    only the margin.
    """
    return min(reward * (1e-6 if done else 1.000001), 0.0)


def span(discount: float, steps: int) -> float:
    """The discounted sum of a reward of 1 for that many steps."""
    return 1.0 * steps if discount == 1 else (1 - math.pow(discount, steps)) / (1 - discount)


class BestFirstPlanner(Planner):
    """Grows a look-ahead tree by expanding the node on which `formula` is largest.

        policy = Policy(step)        # step(state, action) gives (next_state, reward), and may add `done`
        action = policy.act(state)

    `extras` maps each variable of your own to its function of the state.
    """

    state_names: tuple[str, ...]
    horizon: int
    reward_floor: float | None = None
    """The reward assumed for each step beyond a leaf, so that paths of different lengths can be compared.

    It is lowered if the tree holds a lower reward. If it is None, nodes are compared by their gain alone.
    """

    def __init__(
        self,
        step: Callable[[Any, Any], Any],
        actions: Sequence[Any] | None = None,
        budget: int | None = None,
        extras: Mapping[str, Callable[[Any], float]] | None = None,
    ) -> None:
        super().__init__(step, actions, budget)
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
            for action in self.choices:
                after, reward, done = self.outcome(parent.state, action)
                depth, gain = parent.depth + 1, parent.gain + self.discount**parent.depth * reward
                first_action = parent.first_action if number else action
                nodes.append(Node(after, depth, gain, first_action, number, reward, done))
                if not done:
                    score = self._score(nodes[-1])
                    heapq.heappush(
                        waiting, (score != score, -score if score == score else 0.0, len(nodes) - 1)
                    )
        return nodes

    def best(self, nodes: Sequence[Node]) -> int:
        """The index in `nodes` of the node to head for. Ties go to the oldest."""
        places = range(1, len(nodes))
        lowest = min(floor_under(node.reward, node.done) for node in nodes)
        if self.reward_floor is None or not (floor := min(self.reward_floor, lowest)):
            return max(places, key=lambda place: nodes[place].gain)
        # Negative rewards favour short paths, so a shorter path is charged the floor for each step that it lacks.
        expanded, going = {node.parent for node in nodes}, 0
        spans = [span(self.discount, node.depth) for node in nodes]
        for place in places:
            node, best = nodes[place], nodes[going]
            if not (node.done or place in expanded) and (
                not going or node.gain - best.gain > floor * (spans[place] - spans[going])
            ):
                going = place
        ended = max((p for p in places if nodes[p].done), key=lambda p: nodes[p].gain, default=0)
        if not (going and ended):
            return going or ended
        # At the floor's rate, any continuing path would lose to one that ends early, even in a crash. So for this
        # comparison, its remaining steps are charged the cost of the cheapest step in the tree.
        cheapest = min(max(node.reward for node in nodes[1:] if not node.done), 0.0)
        outlook = nodes[going].gain + cheapest * (span(self.discount, self.horizon) - spans[going])
        return ended if nodes[ended].gain >= outlook else going

    def act(self, state: Any) -> Any:
        """The first action on the best path."""
        nodes = self.tree(state)
        return nodes[self.best(nodes)].first_action

    def _score(self, node: Node) -> float:
        values = dict(zip(self.state_names, map(float, node.state), strict=True))
        values.update(
            depth=node.depth, reward=node.reward, gain=node.gain, discount=self.discount**node.depth
        )
        values.update((name, float(extra(self.copy_of(node.state)))) for name, extra in self.extras.items())
        return self.formula(*(values[name] for name in self.variables))

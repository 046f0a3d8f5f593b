"""Planning with a look-ahead tree, written plainly. Read this first: `best_first` is a fast form of it.

This version leaves out the rule for negative rewards, which `export_best_first` spells out.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

Step = Callable[[Any, Any], tuple[Any, float, bool]]
"""From a state and an action to the next state, the reward, and whether the episode has ended."""


class TreeNode(NamedTuple):
    state: Any
    depth: int = 0
    reward: float = 0.0
    gain: float = 0.0
    """The discounted sum of the rewards from the root."""
    first_action: Any = None


def plan(
    score: Callable[[TreeNode], float],
    step: Step,
    actions: Sequence[Any],
    state: Any,
    discount: float,
    budget: int,
) -> Any:
    """Expand the open node with the highest score `budget` times, and head for the node with the highest gain."""
    open_nodes, created = [TreeNode(state)], []

    def priority(place: int) -> tuple[bool, float]:
        value = score(open_nodes[place])
        return (False, 0.0) if math.isnan(value) else (True, value)

    for _ in range(budget):
        if not open_nodes:
            break
        # `max` keeps the first of equals, so ties go to the oldest node.
        parent = open_nodes.pop(max(range(len(open_nodes)), key=priority))
        for action in actions:
            after, reward, done = step(parent.state, action)
            gain = parent.gain + discount**parent.depth * reward
            child = TreeNode(
                after, parent.depth + 1, reward, gain, parent.first_action if parent.depth else action
            )
            created.append(child)
            if not done:
                open_nodes.append(child)
    return max(created, key=lambda node: node.gain).first_action


def discounted_return(
    choose: Callable[[Any], Any], step: Step, state: Any, discount: float, horizon: int
) -> float:
    """Play an episode. `choose` plans afresh from each state."""
    earned = 0.0
    for t in range(horizon):
        state, reward, done = step(state, choose(state))
        earned += discount**t * reward
        if done:
            break
    return earned

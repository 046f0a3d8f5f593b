"""On-line correction: the formula may use the value of a policy that was computed off-line.

formulasmith discover examples/cart_with_value.py --time 30
"""

import math

import numpy as np

state_names = ["x", "speed"]
actions = [-1.0, 0.0, 1.0]
discount = 0.95
horizon = 60
budget = 6


def starts(rng):
    return rng.uniform(-2, 2), rng.uniform(-1, 1)


def step(state, action):
    x, speed = state
    x, speed = x + 0.1 * speed, speed + 0.1 * (action + 0.4 * math.sin(x))
    return (x, speed), math.exp(-x * x) - 0.01 * abs(action)


def rough_return(state):
    """The discounted return from `state` of a crude controller that pushes towards the origin."""
    total = 0.0
    for time in range(horizon):
        state, reward = step(state, -1.0 if state[0] + state[1] > 0 else 1.0)
        total += discount**time * reward
    return total


GRID = np.linspace(-4, 4, 41)
VALUES = np.array([[rough_return((x, speed)) for speed in GRID] for x in GRID])


def value(state):
    row, column = min(max(round(5 * state[0]) + 20, 0), 40), min(max(round(5 * state[1]) + 20, 0), 40)
    return VALUES[row, column]


variables = {"value": value}

"""A system of your own, which numba compiles: park a cart on a slope.

formulasmith discover examples/cart.py --time 30
"""

import math

state_names = ["x", "speed"]
actions = [-1.0, 0.0, 1.0]
discount = 0.95
horizon = 60
budget = 6
reward_bound = 1.0


def starts(rng):
    """Draw an initial state. `starts` may also be a list of states."""
    return rng.uniform(-2, 2), rng.uniform(-1, 1)


def slope(x):
    return 0.4 * math.sin(x)


def step(state, action):
    x, speed = state
    x, speed = x + 0.1 * speed, speed + 0.1 * (action + slope(x))
    return (x, speed), math.exp(-x * x) - 0.01 * abs(action)

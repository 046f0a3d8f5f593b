"""Gymnasium's mountain car, through its own `step`: which way should the car push?"""

import gymnasium

ENVIRONMENT = gymnasium.make("MountainCar-v0")
PUSHES = [-1, 0, 1]

variables = ["push", "position", "velocity"]
maximise = "return"
baselines = {
    "with the velocity": "push*velocity",
    "linear": "push*(100*velocity + a*position/10 + b/10)",
}


def episode(formula, rng):
    (position, velocity), _ = ENVIRONMENT.reset(seed=int(rng.integers(2**32)))
    total, done = 0.0, False
    while not done:
        action = formula.best(PUSHES, position, velocity)
        (position, velocity), reward, terminated, truncated, _ = ENVIRONMENT.step(action)
        total, done = total + reward, terminated or truncated
    return total

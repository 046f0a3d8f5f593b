"""The commented simulator that `init` writes."""

_SIMULATOR = '''\
"""One machine works through a list of jobs. Which job should go next?

Search with:  formulasmith discover THIS_FILE.py
"""

import numpy as np

# What the formula may look at, in the order of its arguments below.
variables = ["length", "weight", "slack"]

# The name of the score. Write `maximise` if more is better.
minimise = "weighted tardiness"

# Optional: rules to beat. A single letter is a constant that is tuned.
baselines = {
    "shortest": "weight/length",
    "least slack": "-slack",
    "tardiness cost": "weight/length*exp(-max(slack, 0)/(10*k))",
}

# Optional: real cases, which are split for training, validation and test.
# `episode` then takes one as its third argument.
# instances = [np.loadtxt(path) for path in sorted(Path(__file__).parent.glob("*.txt"))]


def episode(formula, rng):
    # Draw only from `rng`, and draw first, so that every formula meets the same jobs.
    lengths = rng.uniform(1, 10, 20)
    weights = rng.uniform(1, 5, 20)
    due = rng.uniform(0, lengths.sum(), 20)

    time, tardiness = 0.0, 0.0
    waiting = np.arange(20)
    while len(waiting):
        slacks = due[waiting] - time - lengths[waiting]
        # Each argument is one number, or has one entry for each option. `best` gives the index of the
        # largest value, and `formula.values` would give all of them.
        job = waiting[formula.best(lengths[waiting], weights[waiting], slacks)]
        time += lengths[job]
        tardiness += weights[job] * max(time - due[job], 0.0)
        waiting = waiting[waiting != job]
    return tardiness
'''


def files(example: bool) -> tuple[str, dict[str, str]]:
    return _SIMULATOR, {}

"""Online bin packing: each item must at once go into a bin that has room for it."""

import numpy as np

CAPACITY = 100

variables = {
    "item": "The item's size.",
    "room": "The bin's free room before the item.",
    "rest": "Its free room after the item.",
    "here": "How many open bins have `room` free.",
    "there": "How many open bins have `rest` free.",
}
minimise = "excess bins in percent"
baselines = {
    "best fit": "-rest",
    # The rule of Csirik and others minimises the sum of the squared counts of open bins with each free room.
    "sum of squares": "min(here, 1)*(2*here - 1) - min(rest, 1)*(2*there + 1)",
}


def items(rng):
    return np.clip(np.rint(45 * rng.weibull(3.0, 5000)), 1, CAPACITY).astype(np.int64)


def episode(formula, rng):
    sizes = items(rng)
    open_bins = np.zeros(CAPACITY + 1, np.int64)  # The counts are indexed by free room.
    used = 0
    for item in sizes:
        # Bins with the same free room are alike. The last option is a new bin.
        room = np.append(np.flatnonzero(open_bins[item:]) + item, CAPACITY)
        rest = room - item
        chosen = formula.best(item, room, rest, open_bins[room], open_bins[rest])
        if room[chosen] == CAPACITY:
            used += 1
        else:
            open_bins[room[chosen]] -= 1
        if rest[chosen] > 0:
            open_bins[rest[chosen]] += 1
    return 100 * (used / np.ceil(sizes.sum() / CAPACITY) - 1)

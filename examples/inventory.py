"""A system that numba cannot compile, because it uses a class of its own. It runs in Python.

formulasmith discover examples/inventory.py --time 30
"""

from dataclasses import dataclass


@dataclass
class Shop:
    price: float = 3.0
    delivery: float = 4.0
    storage: float = 0.2


SHOP = Shop()
DEMAND = [2, 1, 1, 2, 4, 7, 0]

state_names = ["stock", "day"]
actions = [0, 4, 10]
discount = 0.95
horizon = 21
budget = 4
starts = [(stock, day) for stock in (0, 6) for day in range(7)]


def step(state, order):
    stock, day = state
    sold = min(stock, DEMAND[int(day)])
    profit = SHOP.price * sold - order - SHOP.delivery * (order > 0) - SHOP.storage * stock
    return (stock - sold + order, (day + 1) % 7), profit

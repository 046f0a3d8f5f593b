"""A priority queue in each lane, without branches: of the highest keys, the node added first is taken.

Nodes are the leaves of a few binary trees of maxima. The trees' roots are scanned, so a small queue is a
plain scan. Tree g has its root at `g*2*leaves + 1`, and place p has its children at 2p and 2p + 1.
"""

import math
from typing import NamedTuple

import numpy as np

from formulasmith.formulas.interpreter import Array, aligned_zeros
from formulasmith.formulas.jit import helper, inline
from formulasmith.formulas.simd import WIDTH, Lanes, full, gather, lane_numbers, load, scatter, store, where
from formulasmith.formulas.vector_math import at_least

CLOSED = -math.inf
_MOST_ROOTS = 96


class Frontier(NamedTuple):
    width: int
    depth: int
    """Of each tree."""
    keys: Array
    passed: Array
    """The keys of the branches not taken on the way down."""


@helper
def new_frontier(nodes: int, width: int, like: Array) -> Frontier:
    depth = 0
    while nodes > _MOST_ROOTS << depth:
        depth += 1
    length = ((nodes >> depth) + 1 << depth + 1) * width
    return Frontier(width, depth, aligned_zeros(length, like)[:length], aligned_zeros(depth * WIDTH, like))


@inline
def clear(frontier: Frontier) -> None:
    for i in range(0, len(frontier.keys) if frontier.depth else 0, WIDTH):
        store(frontier.keys, i, CLOSED)


@inline
def add(frontier: Frontier, node: int, i: int, key: Lanes) -> None:
    leaves, width = 1 << frontier.depth, frontier.width
    tree, place = (node >> frontier.depth) * 2 * leaves * width + i, leaves + (node & leaves - 1)
    store(frontier.keys, tree + place * width, key)
    while place > 1:
        place >>= 1
        store(frontier.keys, tree + place * width, at_least(key, load(frontier.keys, tree + place * width)))


@inline
def is_open(frontier: Frontier, node: int, episode: int) -> bool:
    leaves = 1 << frontier.depth
    place = (node >> frontier.depth) * 2 * leaves + leaves + (node & leaves - 1)
    return frontier.keys[place * frontier.width + episode] > CLOSED  # type: ignore[no-any-return]


@inline
def take_best(frontier: Frontier, nodes: int, i: int) -> tuple[Lanes, Lanes]:
    """Close each lane's best of the first `nodes`. Returns its number, and whether the lane had any open."""
    keys, width, depth = frontier.keys, frontier.width, frontier.depth
    tree_size = (2 << depth) * width
    best, tree = load(keys, width + i), full(0, np.int32)
    for other in range(1, (nodes - 1 >> depth) + 1):
        key = load(keys, other * tree_size + width + i)
        tree, best = where(key > best, other, tree), at_least(key, best)
    start, place = tree * tree_size + lane_numbers(), full(1, np.int32)
    for level in range(depth):
        left = gather(keys, i, start + place * (2 * width))
        right = gather(keys, i + width, start + place * (2 * width))
        place = where(right > left, place * 2 + 1, place * 2)
        store(frontier.passed, level * WIDTH, where(right > left, left, right))
    node, key = (tree << depth) + (place - (1 << depth)), full(CLOSED, keys)
    scatter(keys, i, start + place * width, key)
    for level in range(depth - 1, -1, -1):
        place, key = place >> 1, at_least(load(frontier.passed, level * WIDTH), key)
        scatter(keys, i, start + place * width, key)
    return node, best > CLOSED

"""The open nodes, as a branch-free priority queue in each SIMD lane. Ties go to the node that was added first.

Nodes are the leaves of a few tournament trees, in which each place holds the maximum below it. The trees' roots are
scanned, so a small queue is a plain scan. Tree g has its root at `g*2*leaves + 1`, and place p has its children at 2p
and 2p + 1.

A large queue would miss the processor's cache at each of its last levels. In such a queue a leaf stands for a bucket
of nodes, whose keys fill one cache line for each lane.
"""

import math
from typing import NamedTuple

import numpy as np

from formulasmith.formulas.interpreter import Array, aligned_zeros
from formulasmith.formulas.jit import helper, inline
from formulasmith.formulas.simd import WIDTH, Lanes, full, gather, lane_numbers, load, scatter, store, where
from formulasmith.formulas.vector_math import at_least, at_most

CLOSED = -math.inf
_MOST_ROOTS = 96
_BUCKET, _MOST_WITHOUT_BUCKETS = 8, 4096


class Frontier(NamedTuple):
    width: int
    depth: int
    """The depth of each tournament tree."""
    keys: Array
    passed: Array
    """The keys of the branches that `take_best` did not follow, from which it recomputes the maxima."""
    bucket: int
    """The number of nodes to a leaf. If it is more than 1, `bucketed` holds the nodes' own keys."""
    bucketed: Array


@helper
def new_frontier(nodes: int, width: int, like: Array) -> Frontier:
    bucket = _BUCKET if nodes > _MOST_WITHOUT_BUCKETS else 1
    bucketed = aligned_zeros((nodes + bucket) * width * (bucket > 1), like)
    depth, nodes = 0, -(-nodes // bucket)
    while nodes > _MOST_ROOTS << depth:
        depth += 1
    length = ((nodes >> depth) + 1 << depth + 1) * width
    return Frontier(
        width,
        depth,
        aligned_zeros(length, like)[:length],
        aligned_zeros(depth * WIDTH, like),
        bucket,
        bucketed,
    )


@inline
def clear(frontier: Frontier) -> None:
    for i in range(0, len(frontier.keys) if frontier.depth else 0, WIDTH):
        store(frontier.keys, i, CLOSED)


@inline
def add(frontier: Frontier, node: int, i: int, key: Lanes) -> None:
    leaves, width, is_first = 1 << frontier.depth, frontier.width, True
    if frontier.bucket > 1:
        node, slot = node // _BUCKET, node % _BUCKET
        start, is_first = (node * width + i) * _BUCKET, slot == 0
        for offset in range(0, _BUCKET * WIDTH * is_first, WIDTH):
            store(frontier.bucketed, start + offset, CLOSED)
        scatter(frontier.bucketed, start + slot, lane_numbers() * _BUCKET, key)
    tree, place = (node >> frontier.depth) * 2 * leaves * width + i, leaves + (node & leaves - 1)
    store(
        frontier.keys,
        tree + place * width,
        key if is_first else at_least(key, load(frontier.keys, tree + place * width)),
    )
    while place > 1:
        place >>= 1
        store(frontier.keys, tree + place * width, at_least(key, load(frontier.keys, tree + place * width)))


@inline
def is_open(frontier: Frontier, node: int, episode: int) -> bool:
    if frontier.bucket > 1:
        return bool(
            frontier.bucketed[(node // _BUCKET * frontier.width + episode) * _BUCKET + node % _BUCKET]
            > CLOSED
        )
    leaves = 1 << frontier.depth
    place = (node >> frontier.depth) * 2 * leaves + leaves + (node & leaves - 1)
    return frontier.keys[place * frontier.width + episode] > CLOSED  # type: ignore[no-any-return]


@inline
def take_best(frontier: Frontier, nodes: int, i: int) -> tuple[Lanes, Lanes]:
    """Close each lane's best node among the first `nodes`. Return its number, and whether the lane had an open node."""
    keys, width, depth = frontier.keys, frontier.width, frontier.depth
    tree_size, last_leaf = (2 << depth) * width, (nodes - 1) // _BUCKET if frontier.bucket > 1 else nodes - 1
    best, tree = load(keys, width + i), full(0, np.int32)
    for other in range(1, (last_leaf >> depth) + 1):
        key = load(keys, other * tree_size + width + i)
        tree, best = where(key > best, other, tree), at_least(key, best)
    start, place = tree * tree_size + lane_numbers(), full(1, np.int32)
    for level in range(depth):
        left = gather(keys, i, start + place * (2 * width))
        right = gather(keys, i + width, start + place * (2 * width))
        place = where(right > left, place * 2 + 1, place * 2)
        store(frontier.passed, level * WIDTH, where(right > left, left, right))
    node, key = (tree << depth) + (place - (1 << depth)), full(CLOSED, keys)
    if frontier.bucket > 1:
        node, key = _take_from_bucket(frontier, node, i)
    scatter(keys, i, start + place * width, key)
    for level in range(depth - 1, -1, -1):
        place, key = place >> 1, at_least(load(frontier.passed, level * WIDTH), key)
        scatter(keys, i, start + place * width, key)
    return node, best > CLOSED


@inline
def _take_from_bucket(frontier: Frontier, bucket: Lanes, i: int) -> tuple[Lanes, Lanes]:
    """Close the best node in each lane's bucket. Return that node, and the best key left in the bucket."""
    start = (bucket * frontier.width + lane_numbers() + i) * _BUCKET
    best, second, slot = gather(frontier.bucketed, 0, start), full(CLOSED, frontier.keys), full(0, np.int32)
    for other in range(1, _BUCKET):
        key = gather(frontier.bucketed, other, start)
        slot, second = where(key > best, other, slot), at_least(at_most(key, best), second)
        best = at_least(key, best)
    scatter(frontier.bucketed, 0, start + slot, full(CLOSED, best))
    return bucket * _BUCKET + slot, second

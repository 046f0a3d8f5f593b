"""Rewrite rules, written as data. In a rule, a, b and x match any subtree; c and d match constants."""

import functools
import math
from collections import defaultdict
from collections.abc import Iterator
from typing import Any, Protocol

from formulasmith.formulas.operators import ADD, DIV, MUL, NEG, SUB, Operator
from formulasmith.formulas.parsing import read_tree
from formulasmith.formulas.tree import Node, Nodes, Tree, subtree_end

EXACT_RULES = """
    a*1 -> a;  1*a -> a;  a/1 -> a;  -1*a -> -a;  a/-1 -> -a;  a - 0 -> a;  a*a -> a^2
    --a -> a;  a + -b -> a - b;  -a + b -> b - a;  a - -b -> a + b
    a + -b*x -> a - b*x;  a - -b*x -> a + b*x;  a + -b/x -> a - b/x;  a - -b/x -> a + b/x
    -a*-b -> a*b;  -a/-b -> a/b;  c*-a -> -c*a;  c/-a -> -c/a;  -a/c -> a/-c
    -(c*a) -> -c*a;  -(c/a) -> -c/a;  -(a/c) -> a/-c
    abs(abs(a)) -> abs(a);  abs(-a) -> abs(a);  abs(a^2) -> a^2;  abs(exp(a)) -> exp(a)
    (-a)^2 -> a^2;  abs(a)^2 -> a^2;  min(a, a) -> a;  max(a, a) -> a
"""
"""Rules that keep every value, NaN and the infinities included."""

ALGEBRAIC_RULES = """
    a + 0 -> a;  0 - a -> -a;  a - a -> 0;  a/a -> 1;  0*a -> 0;  0/a -> 0;  -(a - b) -> b - a
    a + c + d -> a + (c + d);  a + c - d -> a + (c - d);  a - c + d -> a + (d - c);  a - c - d -> a - (c + d)
    c - a + d -> c + d - a;  c - a - d -> c - d - a;  c - (a + d) -> c - d - a;  c - (a - d) -> c + d - a
    c - (d - a) -> a + (c - d);  a + b - b -> a;  a + b - a -> b;  a - b + b -> a;  a - (a - b) -> b
    c*(d*a) -> c*d*a;  c*(a/d) -> c/d*a;  c*(d/a) -> c*d/a;  c*a/d -> c/d*a;  a/c/d -> a/(c*d)
    c/a/d -> c/d/a;  c/(d*a) -> c/d/a;  c/(a/d) -> c*d/a;  c/(d/a) -> c/d*a
    a*(c*b) -> c*(a*b);  (c*a)*b -> c*(a*b);  a + (b + c) -> a + b + c;  a + c + b -> a + b + c
    a*b/b -> a;  a*b/a -> b;  b*(a/b) -> a;  a/(a/b) -> b;  a + a -> 2*a
    log(exp(a)) -> a;  exp(log(a)) -> a;  sqrt(a)^2 -> a;  sqrt(a^2) -> abs(a);  inv(inv(a)) -> a
    min(min(a, c), d) -> min(a, min(c, d));  max(max(a, c), d) -> max(a, max(c, d))
"""
"""Rules that may change rounding or an undefined value, so that their result must be scored as a new formula."""

BRACKET_RULES = """
    a + (b + x) -> a + b + x;  a + (b - x) -> a + b - x;  a - (b + x) -> a - b - x;  a - (b - x) -> a - b + x
    a*(b*x) -> a*b*x;  a*(b/x) -> a*b/x;  a/(b/x) -> a*x/b
"""

_FUEL = 8
"""The limit on nested rewrites of a rule's result. Rules can cycle where a constant does not fold, as in `1/0`."""

_Rules = dict[Node, list[tuple[Nodes, Tree]]]


class _Rewrite(Protocol):
    def __call__[AnyTree: Tree](self, formula: AnyTree, /) -> AnyTree: ...


def _read(*texts: str) -> _Rules:
    rules: _Rules = defaultdict(list)
    for line in "".join(texts).split("\n"):
        for rule in filter(str.strip, line.split(";")):
            pattern, result = map(read_tree, rule.split("->"))
            rules[pattern.nodes[0]].append((pattern.nodes, result))
    return rules


def _match(pattern: Nodes, nodes: Nodes) -> dict[str, Tree] | None:
    """The subtree that each of the pattern's names stands for, or None if `nodes` do not match."""
    bound: dict[str, Nodes] = {}
    position = 0
    for expected in pattern:
        if isinstance(expected, str):
            if expected in "cd" and not isinstance(nodes[position], float):
                return None
            found = nodes[position : subtree_end(nodes, position)]
            if bound.setdefault(expected, found) != found:
                return None
            position += len(found)
        elif expected == nodes[position]:
            position += 1
        else:
            return None
    return {name: Tree(found) for name, found in bound.items()}


def _without_sign(term: Nodes) -> Nodes | None:
    """Minus `term`, if it is a negative constant or has one as a factor."""
    if len(term) == 1:
        places = [0]
    elif term[0] is MUL or term[0] is DIV:
        places = [1, subtree_end(term, 1)]
    else:
        return None
    for place in places:
        node = term[place]
        if isinstance(node, float) and node < 0:
            return (*term[:place], -node, *term[place + 1 :])
    return None


def _reads_better_swapped(op: Operator, a: Nodes, b: Nodes) -> bool:
    """Whether to swap commuting operands. A constant goes first in a product and last elsewhere; else shorter first."""
    if isinstance(a[0], float) != isinstance(b[0], float):
        return isinstance(b[0], float) == (op is MUL)
    return len(a) > len(b) if len(a) != len(b) else str(a) > str(b)


def _rewriter(rules: _Rules, reorder: bool) -> _Rewrite:
    """A function that folds constants and applies `rules` bottom-up. With `reorder`, it sorts commuting operands."""

    @functools.cache
    def applicable(op: Operator, equal: bool, *heads: object) -> list[tuple[Nodes, Tree]]:
        """The rules for `op` that could match, given whether its operands are `equal` and their roots, `heads`.

        The head of a leaf is its type.
        """

        def fits(expected: Node, head: object) -> bool:
            if isinstance(expected, Operator):
                return expected is head
            return head is float or (isinstance(expected, str) and expected not in "cd")

        def may_match(pattern: Nodes) -> bool:
            parts = Tree(pattern).operands
            return (equal or parts[0] != parts[-1]) and all(
                map(fits, [part.nodes[0] for part in parts], heads, strict=True)
            )

        return [rule for rule in rules[op] if may_match(rule[0])]

    # Offspring share most subtrees with their parents, so most calls are answered from the cache.
    @functools.lru_cache(maxsize=1 << 13)
    def branch(fuel: int, op: Operator, *operands: Nodes) -> Nodes:
        values = [operand[0] for operand in operands]
        if isinstance(values[0], float) and isinstance(values[-1], float):
            value = op.apply(*values)
            if math.isfinite(value) and (value or math.copysign(1, value) > 0):
                return (value,)
        if reorder and op.commutes and _reads_better_swapped(op, *operands):
            operands, values = operands[::-1], values[::-1]
        if op is ADD or op is SUB:
            if positive := _without_sign(operands[1]):
                return branch(fuel, SUB if op is ADD else ADD, operands[0], positive)
            if op is ADD and (positive := _without_sign(operands[0])):
                return branch(fuel, SUB, operands[1], positive)
        nodes: Nodes = sum(operands, (op,))
        heads: list[Any] = [value if isinstance(value, Operator) else type(value) for value in values]
        for pattern, result in applicable(op, operands[0] == operands[-1], *heads) if fuel else ():
            if (bound := _match(pattern, nodes)) is not None:
                return rewrite(result.substitute(bound), fuel - 1).nodes
        return nodes

    def rewrite[AnyTree: Tree](formula: AnyTree, fuel: int = _FUEL) -> AnyTree:
        return type(formula)(formula.fold(lambda leaf: (leaf,), functools.partial(branch, fuel)))

    return rewrite


simplify = _rewriter(_read(EXACT_RULES), reorder=False)
"""Rewrite a formula into one with the same value everywhere, and no more nodes."""

normalise = _rewriter(_read(EXACT_RULES, ALGEBRAIC_RULES), reorder=True)
"""Rewrite a formula into an algebraically equal one in a standard order, which must be scored as a new formula."""

unbracket = _rewriter(_read(BRACKET_RULES), reorder=False)
"""Rewrite a formula into one of the same size with fewer brackets, which must be scored as a new formula."""


def prunings[AnyTree: Tree](formula: AnyTree) -> Iterator[tuple[AnyTree, AnyTree | Node]]:
    """Yield each way to drop a unary operator or one operand of a binary one, as (pruned formula, removed part)."""
    for place in range(formula.size):
        operands = formula.subtree(place).operands
        for side, kept in enumerate(operands):
            if side and formula.nodes[place] in (SUB, DIV):  # Without a, a - b is -b and a/b is 1/b.
                kept = kept.of(NEG, kept) if formula.nodes[place] is SUB else kept.of(DIV, Tree.of(1.0), kept)
                if kept.size >= formula.subtree(place).size:
                    continue
            yield (
                formula.with_subtree(place, kept),
                operands[1 - side] if len(operands) == 2 else formula.nodes[place],
            )

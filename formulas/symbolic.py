"""Converting formulas to and from sympy expressions."""

import contextlib
import functools
import math
from typing import Any

import sympy

from formulasmith.errors import FormulasmithError
from formulasmith.formulas.operators import ADD, DIV, INV, MUL, NEG, OPERATORS, SUB, Operator
from formulasmith.formulas.parsing import is_name, power, read_tree
from formulasmith.formulas.printing import TEXT, render
from formulasmith.formulas.tree import Leaf, Parametrised, Tree

_BY_SYMPY_NAME = {op.sympy: op for op in OPERATORS.values() if op.sympy}


def symbol(name: str) -> Any:
    """A variable's symbol: real, but not positive, or sympy would rewrite `max(mean, 0)` and `sqrt(mean**2)`."""
    return sympy.Symbol(name, real=True)


def to_sympy(formula: Tree) -> Any:
    """The formula as a sympy expression. `value(60)` becomes one symbol of that name, so its parameter is kept."""
    names: dict[Leaf, str] = {n.variable: str(n) for n in formula.nodes if isinstance(n, Parametrised)}

    def leaf(node: Leaf) -> Any:
        if not isinstance(node, float):
            return symbol(names.get(node, str(node)))
        return sympy.Integer(int(node)) if node.is_integer() and abs(node) < 1e6 else sympy.Float(node)

    def branch(op: Operator, *operands: Any) -> Any:
        # sympy hangs on towers of constants, and turns the undefined ones into complex numbers.
        if all(x.is_number for x in operands) and not math.isfinite(op.apply(*map(float, operands))):
            raise ValueError("a constant part of it is not finite")
        if op is DIV or op is INV:  # Their scalar functions branch on the divisor.
            return (operands[0] if op is DIV else 1) / operands[-1]
        return getattr(sympy, op.sympy)(*operands) if op.sympy else op.apply(*operands)

    try:
        return formula.expand().fold(leaf, branch)
    except (ValueError, TypeError) as error:
        raise FormulasmithError(f"sympy cannot represent {render(formula, TEXT)}: {error}.") from None


def from_sympy(expr: Any) -> Tree:
    if not isinstance(expr, sympy.Expr):
        raise FormulasmithError(
            f"Expected a sympy expression, not {type(expr).__name__}. Use parse for text."
        )
    if expr.is_Symbol:
        return _from_symbol(expr.name)
    if expr.is_number:
        if not (expr.is_real and math.isfinite(float(expr))):
            raise FormulasmithError("The expression holds a constant that is not a finite real number.")
        return Tree.of(float(expr))
    if expr.is_Add:
        first, *rest = sorted(expr.as_ordered_terms(), key=lambda term: term.could_extract_minus_sign())
        total = from_sympy(first)
        for term in rest:
            negative = term.could_extract_minus_sign()
            total = Tree.of(SUB if negative else ADD, total, from_sympy(-term if negative else term))
        return total
    if expr.is_Mul or expr.is_Pow:
        return _from_product(expr.as_ordered_factors())
    op = _BY_SYMPY_NAME.get(type(expr).__name__)
    if op is None:
        raise FormulasmithError(f"There is no operator for sympy's {type(expr).__name__}.")
    operands = [from_sympy(operand) for operand in expr.args]
    return Tree.of(op, *operands) if op.arity == 1 else _chain(op, operands)


def _from_symbol(name: str) -> Tree:
    if is_name(name):
        return Tree.of(name)
    with contextlib.suppress(FormulasmithError):
        if isinstance((leaf := read_tree(name)).nodes[0], Parametrised):
            return leaf
    raise FormulasmithError(f"The symbol {name[:60]!r} cannot name a variable. Use the problem's own names.")


def _chain(op: Operator, operands: list[Tree]) -> Tree:
    return functools.reduce(lambda a, b: Tree.of(op, a, b), operands)


def _from_product(factors: list[Any]) -> Tree:
    scale = sympy.Mul(*(factor for factor in factors if factor.is_number))
    above, below = [], []
    for factor in factors:
        if factor.is_number:
            continue
        if not factor.is_Pow:
            above.append(from_sympy(factor))
        elif factor.exp.is_negative:
            below.append(power(from_sympy(factor.base), from_sympy(-factor.exp)))
        else:
            above.append(power(from_sympy(factor.base), from_sympy(factor.exp)))
    if scale == -1 and above:
        above[0] = Tree.of(NEG, above[0])
    elif scale != 1 or not above:
        above.insert(0, from_sympy(scale))
    return Tree.of(DIV, _chain(MUL, above), _chain(MUL, below)) if below else _chain(MUL, above)

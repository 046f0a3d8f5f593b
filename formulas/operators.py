"""The operators, in IEEE arithmetic. They are unprotected: an undefined result is NaN or infinite.

The scalar functions below are the definition of each operator. They fold constants, and their source is copied into
exported files, so they may use nothing but `math`.
"""

import math
import operator
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any


def divide(a: float, b: float) -> float:
    return a / b if b else a * math.copysign(math.inf, b)


def minimum(a: float, b: float) -> float:
    return b if b < a or b != b else a


def maximum(a: float, b: float) -> float:
    return b if b > a or b != b else a


def sqrt(a: float) -> float:
    return math.sqrt(a) if a >= 0 else math.nan


def log(a: float) -> float:
    return math.log(a) if a > 0 else -math.inf if a == 0 else math.nan


def exp(a: float) -> float:
    try:
        return math.exp(a)
    except OverflowError:
        return math.inf


def reciprocal(a: float) -> float:
    return 1 / a if a else math.copysign(math.inf, a)


def square(a: float) -> float:
    return a * a


@dataclass(frozen=True, eq=False, repr=False)
class Operator:
    """One operator. Each exists once, so that identity is equality and hashing is quick."""

    name: str
    arity: int
    apply: Callable[..., float]
    sympy: str = ""
    """The name of the matching sympy function. Empty if Python's arithmetic on sympy expressions builds it."""
    commutes: bool = False

    def __repr__(self) -> str:
        return self.name

    def __reduce__(self) -> tuple[Any, ...]:
        return _builtin, (self.name,)


ADD = Operator("+", 2, operator.add, commutes=True)
SUB = Operator("-", 2, operator.sub)
MUL = Operator("*", 2, operator.mul, commutes=True)
DIV = Operator("/", 2, divide)
MIN = Operator("min", 2, minimum, "Min", commutes=True)
MAX = Operator("max", 2, maximum, "Max", commutes=True)
SQRT = Operator("sqrt", 1, sqrt, "sqrt")
LOG = Operator("log", 1, log, "log")
EXP = Operator("exp", 1, exp, "exp")
ABS = Operator("abs", 1, abs, "Abs")
NEG = Operator("neg", 1, operator.neg)
INV = Operator("inv", 1, reciprocal)
SQUARE = Operator("square", 1, square)

OPERATORS = {op.name: op for op in (ADD, SUB, MUL, DIV, MIN, MAX, SQRT, LOG, EXP, ABS, NEG, INV, SQUARE)}


def _builtin(name: str) -> Operator:
    return OPERATORS[name]

"""The variables that a problem offers to its formulas."""

import html
from collections.abc import Mapping
from typing import NamedTuple

from formulasmith.formulas.latex import latex_name


class Symbol(NamedTuple):
    """How a variable is printed."""

    paper: str
    latex: str
    mathml: str


PAPER_SYMBOLS = {
    "mean": Symbol("r̄", r"\bar{r}", "<mover><mi>r</mi><mo>‾</mo></mover>"),
    "std": Symbol("σ̄", r"\bar{\sigma}", "<mover><mi>σ</mi><mo>‾</mo></mover>"),
    "n": Symbol("T_k", "T_k", "<msub><mi>T</mi><mi>k</mi></msub>"),
    "total": Symbol("S_k", "S_k", "<msub><mi>S</mi><mi>k</mi></msub>"),
    "arms": Symbol("K", "K", "<mi>K</mi>"),
}
"""The literature's notation for an option's rewards. A formula that belongs to no problem is printed in it."""


class Variable(NamedTuple):
    name: str
    meaning: str = ""
    symbol: Symbol | None = None
    """How the variable is printed in mathematical notation. By default, as its name."""
    parameters: tuple[float, ...] = ()
    """The parameter values that a search tries first, as in `value(60)`. Empty if the variable takes none."""
    unbounded: bool = False
    """Whether the variable can grow without bound, so that it makes sense to take a formula's limit in it."""
    identity: str = ""
    """The same quantity written with other variables, which may give a formula a plainer form."""


Variables = Mapping[str, Variable]


def by_name(*variables: Variable) -> Variables:
    """The variables by name. Non-ASCII names that LaTeX would spell alike are given primes to tell them apart."""
    named = {}
    spellings = {latex_name(variable.name) for variable in variables if variable.name.isascii()}
    for variable in variables:
        if not variable.name.isascii():
            spelling = usual = latex_name(variable.name)
            while spelling in spellings:
                spelling += "'"
            spellings.add(spelling)
            if spelling != usual:
                symbol = Symbol(variable.name, f"{{{spelling}}}", f"<mi>{html.escape(variable.name)}</mi>")
                variable = variable._replace(symbol=symbol)
        named[variable.name] = variable
    return named


def in_paper_notation(name: str, meaning: str, unbounded: bool = False, identity: str = "") -> Variable:
    return Variable(name, meaning, PAPER_SYMBOLS.get(name), (), unbounded, identity)

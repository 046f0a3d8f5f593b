"""Formulas as text, in the papers' notation and as LaTeX, always in the order written."""

import functools
import html
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

from formulasmith.formulas.latex import latex_name
from formulasmith.formulas.operators import ADD, DIV, INV, MUL, NEG, SQUARE, SUB, Operator
from formulasmith.formulas.tree import Leaf, Tree, UserOperator
from formulasmith.formulas.variables import PAPER_SYMBOLS, Symbol

SUM, PRODUCT, SIGN, POWER, ATOM = range(5)
"""Precedences: how tightly a piece of text binds, loosest first."""


class Form(NamedTuple):
    """How an operator is written, and how tightly each operand must bind to go without brackets."""

    template: str
    binds: int = ATOM
    operands: tuple[int, ...] = (SUM, SUM)


@dataclass(frozen=True)
class Style:
    """A notation: how to write operators, variables and numbers. An operator without a form is written as a call."""

    forms: Mapping[str, Form]
    variable: Callable[[str], str]
    number: Callable[[float], str]
    call: Callable[[Operator], str] = lambda op: op.name + "({})"
    brackets: str = "({})"
    reads_back: bool = False
    """Whether the parser must read the text back as the same tree."""
    mark: str = "{} "
    """The template for a punctuation mark: a comma, a semicolon or an equals sign."""
    symbol: Callable[[Symbol], str] | None = None
    """Picks this notation's spelling from a variable's symbol. If None, variables are printed by name."""


@functools.lru_cache(maxsize=4096)
def rounded(value: float, digits: int = 3) -> float:
    """`value` to that many significant digits, and never -0.0."""
    return float(f"{value:.{digits}g}") + 0.0


def number_text(value: float) -> str:
    """The shortest text that reads back as the same double."""
    return repr(value).removesuffix(".0")


def _latex_number(value: float) -> str:
    digits, _, exponent = number_text(value).partition("e")
    return rf"\left({digits} \times 10^{{{int(exponent)}}}\right)" if exponent else digits


# The right operand of + and * keeps its brackets: floating-point sums depend on their order.
ARITHMETIC = {
    ADD.name: Form("{} + {}", SUM, (SUM, PRODUCT)),
    SUB.name: Form("{} - {}", SUM, (SUM, PRODUCT)),
    MUL.name: Form("{}*{}", PRODUCT, (PRODUCT, POWER)),
    DIV.name: Form("{}/{}", PRODUCT, (PRODUCT, POWER)),
    NEG.name: Form("-{}", SIGN, (POWER,)),
}
TEXT = Style({**ARITHMETIC, SQUARE.name: Form("{}**2", POWER, (ATOM,))}, str, number_text, reads_back=True)
PAPER = Style(
    {
        **ARITHMETIC,
        SUB.name: Form("{} − {}", SUM, (SUM, PRODUCT)),
        MUL.name: Form("{}·{}", PRODUCT, (PRODUCT, POWER)),
        NEG.name: Form("−{}", SIGN, (POWER,)),
        SQUARE.name: Form("{}²", POWER, (ATOM,)),
        INV.name: Form("{}⁻¹", POWER, (ATOM,)),
        "sqrt": Form("√{}", POWER, (ATOM,)),
        "log": Form("ln({})"),
    },
    str,
    lambda value: number_text(value).replace("-", "−", value < 0),
    reads_back=True,
    symbol=lambda symbol: symbol.paper,
)
LATEX = Style(
    {
        **ARITHMETIC,
        MUL.name: Form(r"{} \cdot {}", PRODUCT, (PRODUCT, POWER)),
        DIV.name: Form(r"\frac{{{}}}{{{}}}", POWER),
        INV.name: Form(r"\frac{{1}}{{{}}}", POWER),
        SQUARE.name: Form("{{{}}}^2", POWER, (ATOM,)),
        "sqrt": Form(r"\sqrt{{{}}}", POWER),
        "log": Form(r"\ln\left({}\right)"),
        "abs": Form(r"\left|{}\right|"),
    },
    latex_name,
    _latex_number,
    lambda op: latex_name(op.name).replace("{", "{{").replace("}", "}}") + r"\left({}\right)",
    r"\left({}\right)",
    symbol=lambda symbol: symbol.latex,
)
LATEX_IN_A_LINE = replace(
    LATEX,
    forms={
        **LATEX.forms,
        DIV.name: Form(r"{}/\allowbreak {}", PRODUCT, (PRODUCT, POWER)),
        INV.name: Form("{}^{{-1}}", POWER, (ATOM,)),
        SQUARE.name: Form("{}^2", POWER, (ATOM,)),
        "log": Form(r"\ln({})"),
        "abs": Form("|{}|"),
    },
    call=lambda op: latex_name(op.name).replace("{", "{{").replace("}", "}}") + "({})",
    brackets="({})",
    mark=r"{}\allowbreak ",
)
"""Without fractions and stretched brackets, so that LaTeX can break the formula over several lines."""

_ROUND = "<mrow><mo>(</mo>{}<mo>)</mo></mrow>"
MATHML = Style(
    {
        ADD.name: Form("{}<mo>+</mo>{}", SUM, (SUM, PRODUCT)),
        SUB.name: Form("{}<mo>−</mo>{}", SUM, (SUM, PRODUCT)),
        MUL.name: Form("{}<mo>·</mo>{}", PRODUCT, (PRODUCT, POWER)),
        NEG.name: Form("<mrow><mo>−</mo>{}</mrow>", SIGN, (POWER,)),
        DIV.name: Form("<mfrac><mrow>{}</mrow><mrow>{}</mrow></mfrac>", POWER),
        INV.name: Form("<mfrac><mn>1</mn><mrow>{}</mrow></mfrac>", POWER),
        SQUARE.name: Form("<msup><mrow>{}</mrow><mn>2</mn></msup>", POWER, (ATOM,)),
        "sqrt": Form("<msqrt>{}</msqrt>", POWER),
        "log": Form("<mi>ln</mi>" + _ROUND),
        "abs": Form("<mrow><mo>|</mo>{}<mo>|</mo></mrow>"),
    },
    lambda name: f"<mi>{html.escape(name)}</mi>",
    lambda value: f"<mn>{PAPER.number(value)}</mn>",
    lambda op: f"<mi>{op.name}</mi>" + _ROUND,
    _ROUND,
    mark="<mo>{}</mo>",
    symbol=lambda symbol: symbol.mathml,
)


class _Piece(NamedTuple):
    text: str
    binds: int
    is_number: bool = False


def render(formula: Tree, style: Style) -> str:
    """The formula's text in `style`, followed by the definition of each user-defined operator in it."""
    symbols = PAPER_SYMBOLS if formula.symbols is None else formula.symbols

    def leaf(node: Leaf) -> _Piece:
        if style.symbol and node in symbols:
            return _Piece(style.symbol(symbols[str(node)]), ATOM)
        if not isinstance(node, float):
            return _Piece(style.variable(str(node)), ATOM)
        return _Piece(style.number(node), SIGN if node < 0 else ATOM, is_number=True)

    def branch(op: Operator, *pieces: _Piece) -> _Piece:
        form = style.forms.get(op.name)
        # "-2" would read back as one constant.
        if form is None or (op is NEG and pieces[0].is_number and style.reads_back):
            return _Piece(
                style.call(op).format(style.mark.format(",").join(piece.text for piece in pieces)), ATOM
            )
        texts = [
            piece.text if piece.binds >= needed else style.brackets.format(piece.text)
            for piece, needed in zip(pieces, form.operands, strict=False)
        ]
        return _Piece(form.template.format(*texts), form.binds)

    text = formula.fold(leaf, branch).text
    for op in dict.fromkeys(node for node in formula.nodes if isinstance(node, UserOperator)):
        head = branch(op, *map(leaf, op.parameters)).text
        body = render(Tree(op.body.nodes, symbols), style)
        text += f"{style.mark.format(';')}{head} {style.mark.format('=')}{body}"
    return text

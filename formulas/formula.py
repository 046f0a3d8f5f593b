"""The Formula that users and the search handle: a tree with its text, its sympy form and its rewrites."""

from collections.abc import Callable, Collection, Iterable, Mapping, Set
from typing import Any

from formulasmith.errors import FormulasmithError
from formulasmith.formulas import parsing, printing, simplifying
from formulasmith.formulas.tree import Tree, UserOperator
lazy from formulasmith.formulas import program, symbolic


class Formula(Tree):
    """An immutable formula. Make one with `formulasmith.parse`, or take one from a run.

    `str(formula)` is text that `parse` reads back, and `formula(mean=0.5, n=2)` is its value at one state.
    """

    __slots__ = ()

    def __str__(self) -> str:
        return printing.render(self, printing.TEXT)

    def __repr__(self) -> str:
        return f"Formula({str(self)!r})"

    @property
    def pretty(self) -> str:
        """The formula in the notation of papers on bandits, such as `r̄ + 2/T_k`."""
        return printing.render(self, printing.PAPER)

    @property
    def latex(self) -> str:
        """The formula for LaTeX's math mode. It needs no packages."""
        return printing.render(self, printing.LATEX)

    @property
    def mathml(self) -> str:
        """The formula as MathML, which browsers typeset without scripts or a network."""
        return f'<math displaystyle="true">{printing.render(self, printing.MATHML)}</math>'

    def _repr_latex_(self) -> str:
        return f"${self.latex}$"

    def simplify(self) -> Formula:
        """Apply the rewrites that keep every value, NaN and the infinities included."""
        return Formula(simplifying.simplify(self).nodes, self.symbols)

    # sympy and numba are slow to import, so the methods that need them import them.

    @property
    def expr(self) -> Any:
        """The formula as a sympy expression. sympy reorders and cancels, so values at edge states may differ."""
        return symbolic.to_sympy(self)

    @staticmethod
    def from_sympy(expr: Any) -> Formula:
        """The formula for a sympy expression, with its terms in sympy's order."""
        return Formula(symbolic.from_sympy(expr).nodes)

    def lambdify(self, variables: Iterable[str] | None = None) -> Callable[..., Any]:
        """A NumPy function of `variables`, by default the formula's own, which takes them by position or by name.

        It gives the values that were scored. `sympy.lambdify` would reorder sums and cancel `std/std`.
        """
        return program.array_function(self, self.variables if variables is None else tuple(variables))


def parse(
    text: Any,
    variables: Collection[str] | None = None,
    operators: Collection[UserOperator] = (),
    *,
    strict: bool = True,
) -> Formula:
    """Read a formula, as plain text (`mean + 2/n`) or as papers print it (`r̄ + 2/T_k`). Nothing is executed.

    A sympy expression or a row of results can stand for the text. Definitions of your own operators may follow
    the formula, as in `mean + half(n); half(x) = x/2`.

    With `variables` and `strict`, other names are refused. A problem's `variables` also give the formula its
    symbols, and say which of them take a parameter.
    """
    if variables is not None and not _holds_only(variables, str):
        raise FormulasmithError('variables must be a list of names, such as ["mean", "n"].')
    if not _holds_only(operators, UserOperator):
        raise FormulasmithError("Define an operator after the formula, as in 'half(n); half(x) = x/2'.")
    formula = Formula(parsing.read_tree(text_of(text), variables or (), operators).nodes)
    if variables is not None and strict:
        formula.require_variables(variables)
    return formula.written_for(variables) if isinstance(variables, Mapping) else formula


def _holds_only(given: object, kind: type) -> bool:
    return isinstance(given, Mapping | list | tuple | Set) and all(isinstance(item, kind) for item in given)


def text_of(given: Any) -> str:
    """The text of a formula or a baseline, given as a string, Formula, Policy, sympy expression or row of results."""
    if isinstance(given, str):
        return given
    if isinstance(given, Formula) or hasattr(type(given), "baseline"):  # The latter is a Policy.
        return str(given)
    if hasattr(given, "free_symbols"):
        return str(Formula.from_sympy(given))
    if hasattr(given, "columns") and "formula" in given.columns:
        if len(rows := listed_formulas(given)) != 1:
            raise FormulasmithError(f"This takes one formula, and the table has {len(rows)} rows. Pick one.")
        return text_of(rows[0])
    # A row is a Result, a row of a DataFrame, or an item of `as_json()`.
    row_text = given.get("formula") if isinstance(given, Mapping) else getattr(given, "formula", None)
    if isinstance(row_text, str):
        return row_text
    raise FormulasmithError(
        f"A formula is text such as 'mean + 2/n', a Formula, a sympy expression or a row of results, "
        f"not {type(given).__name__}."
    )


def listed_formulas(given: Any) -> list[Any]:
    """One formula, or a collection of them such as a list, a scoreboard or a DataFrame, as a flat list."""
    if hasattr(given, "columns") and "formula" in given.columns:
        return list(given["formula"])
    is_one = isinstance(given, str | bytes | Mapping) or hasattr(given, "formula")
    return [given] if is_one or not isinstance(given, Iterable) else list(given)

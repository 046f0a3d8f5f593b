"""From text to a tree. Nothing is executed: the text is split into tokens and read by precedence."""

import keyword
import math
import re
import unicodedata
from collections.abc import Collection, Iterable, Mapping, Sequence

from formulasmith.errors import FormulasmithError, unknown
from formulasmith.formulas.operators import ABS, EXP, INV, LOG, MUL, NEG, OPERATORS, SQRT, SQUARE, Operator
from formulasmith.formulas.tree import Parametrised, Tree, UserOperator, define_operator
from formulasmith.formulas.variables import PAPER_SYMBOLS

MAX_LENGTH = 20_000
MAX_SIZE = 2_000
MAX_DEPTH = 100
MAX_WHOLE_EXPONENT = 16
HOLE = "?"

FUNCTIONS = {name: op for name, op in OPERATORS.items() if name.isalpha()} | {"ln": LOG}
_ALIASES = {symbol.paper: name for name, symbol in PAPER_SYMBOLS.items()}
_ALIASES |= {"r̄_k": "mean", "σ̄_k": "std", "σ": "std", "σ_k": "std", "n_k": "n", "T_i": "n"}
_PLAIN = str.maketrans(
    {"·": "*", "⋅": "*", "×": "*", "∗": "*", "÷": "/", "−": "-", "–": "-", "ₖ": "_k", "\u0305": "\u0304"}
    | dict(zip("[]{}", "()()", strict=True))
)
_SUPERSCRIPTS = "⁰¹²³⁴⁵⁶⁷⁸⁹⁻"
_NAME = r"[^\W\d_][\w\u0300-\u036f]*"
is_name = re.compile(_NAME).fullmatch
_TOKEN = re.compile(
    r"(?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?)"
    rf"|(?P<name>{_NAME})"
    r"|\*\*|\S"
)


def read_tree(text: str, variables: Collection[str] = (), operators: Iterable[UserOperator] = ()) -> Tree:
    """Parse a formula, and any operator definitions that follow it after semicolons.

    `variables` decide which names are aliases and which take a parameter. Other names are still accepted.
    """
    if len(text) > MAX_LENGTH:
        raise FormulasmithError(f"The formula has {len(text):,} characters; the limit is {MAX_LENGTH:,}.")
    expression, *definitions = text.split(";")
    own = [*operators, *(parse_operator(definition) for definition in definitions if definition.strip())]
    return _Parser(expression, FUNCTIONS | {op.name: op for op in own}, variables).read()


def parse_operator(text: str) -> UserOperator:
    """Read a definition such as `sigmoid(x) = 1/(1 + exp(-x))`."""
    name = r"\s*([A-Za-z][A-Za-z0-9_]*)\s*"
    match = re.fullmatch(rf"{name}\({name}(?:,{name})?\)\s*=([^;]*)", text[:MAX_LENGTH])
    if match is None or match[2] == match[3]:
        raise FormulasmithError(
            f"Cannot read the operator {text[:80]!r}. "
            "Define it with one or two operands, as in 'sigmoid(x) = 1/(1 + exp(-x))'."
        )
    if match[1].lower() in FUNCTIONS:
        raise FormulasmithError(f"{match[1]!r} is built in. Give your operator another name.")
    parameters = tuple(filter(None, match.group(2, 3)))
    body = read_tree(match[4], parameters)
    body.require_variables(parameters)
    return define_operator(match[1], parameters, body)


def require_usable_names(names: Sequence[str], taken: Collection[str] = ()) -> None:
    """Refuse names that cannot name a variable, or that clash with each other or with `taken`."""
    # Python treats names with the same NFKC form as the same parameter.
    parameters = [unicodedata.normalize("NFKC", name) for name in names]
    for name, parameter in zip(names, parameters, strict=True):
        _require_usable_name(name)
        if name in taken or parameters.count(parameter) > 1:
            raise FormulasmithError(f"The name {name!r} is already taken. Rename that variable.")


def _require_usable_name(name: str) -> None:
    """A variable's name must survive in formula text and as a parameter in exported Python."""
    parameter = unicodedata.normalize("NFKC", name)
    is_one_token = is_name(name) and name.translate(_PLAIN) == name and len(name) <= 40
    if not (is_one_token and name.isidentifier()):
        raise FormulasmithError(
            f"{name[:60]!r} cannot name a variable. Use letters, digits and underscores, and begin with a letter."
        )
    taken = ("math", "ZeroDivisionError", *keyword.kwlist)
    if parameter.lower() in FUNCTIONS or parameter in taken:
        raise FormulasmithError(f"{name!r} is taken, so it cannot name a variable. Choose another name.")


def power(base: Tree, exponent: Tree) -> Tree:
    """`base ** exponent`, written with the operators that exist."""
    value = exponent.nodes[0]
    if isinstance(value, float):
        if value == 0:
            return Tree.of(1.0)
        if value == 1:
            return base
        if value == 0.5:
            return Tree.of(SQRT, base)
        if value < 0 and (2 * value).is_integer():
            return Tree.of(INV, power(base, Tree.of(-value)))
        if value.is_integer() and value > MAX_WHOLE_EXPONENT:
            raise FormulasmithError(f"Whole exponents go up to {MAX_WHOLE_EXPONENT}. Write exp(c*log(x)).")
        if value % 2 == 0:
            return Tree.of(SQUARE, power(base, Tree.of(value / 2)))
        if (2 * value).is_integer() and value < MAX_WHOLE_EXPONENT:
            return Tree.of(MUL, power(base, Tree.of(value - 1)), base)
    return Tree.of(EXP, Tree.of(MUL, exponent, Tree.of(LOG, base)))


def _written_out_size(op: Operator, *sizes: int) -> int:
    """The size of a subtree once a user's operator is expanded, given the sizes of its operands."""
    if not isinstance(op, UserOperator):
        return 1 + sum(sizes)
    size_of: dict[object, int] = dict(zip(op.parameters, sizes, strict=True))
    return sum(size_of.get(node, 1) for node in op.body.nodes)


class _Parser:
    """A recursive-descent parser. `tokens` holds the remaining (text, kind) pairs, with the next one last."""

    def __init__(self, text: str, functions: Mapping[str, Operator], variables: Collection[str]) -> None:
        self.text = " ".join(text.split())
        self.functions = functions
        self.variables = variables
        digits = str.maketrans(_SUPERSCRIPTS, "0123456789-")
        plain = re.sub(f"[{_SUPERSCRIPTS}]+", lambda m: f"^({m[0].translate(digits)})", self.text)
        self.tokens = [(m[0], m.lastgroup) for m in _TOKEN.finditer(plain.translate(_PLAIN))][::-1]
        self.nesting = 0

    def read(self) -> Tree:
        if not self.tokens:
            raise FormulasmithError("The formula is empty. Write one such as 'mean + 2/n'.")
        formula = self.sum()
        self.expect("")
        self.require_small(formula.fold(lambda _: 1, _written_out_size))
        if formula.expand().depth > MAX_DEPTH:
            raise self.error(f"it is nested more than {MAX_DEPTH} deep")
        parametrised = [node for node in formula.nodes if isinstance(node, Parametrised)]
        if len({node.parameter for node in parametrised}) > 1:
            names = " and ".join(dict.fromkeys(map(str, parametrised)))
            raise self.error(f"{names} share one model, so they must have the same constant")
        return formula

    def error(self, cause: str) -> FormulasmithError:
        shown = self.text if len(self.text) <= 80 else self.text[:77] + "..."
        return FormulasmithError(f"Cannot read the formula {shown!r}: {cause}.")

    def require_small(self, size: int) -> None:
        if size > MAX_SIZE:
            raise self.error(f"it has more than {MAX_SIZE:,} nodes")

    def peek(self) -> str:
        return self.tokens[-1][0] if self.tokens else ""

    def take(self, *options: str) -> str:
        return self.tokens.pop()[0] if self.tokens and self.peek() in options else ""

    def expect(self, closing: str) -> None:
        found = self.peek()
        if found == closing:
            self.take(closing)
        elif not found:
            raise self.error(f"a closing {closing!r} is missing")
        elif self.tokens[-1][1] or found in "(√":
            raise self.error(f"an operator is missing before {found!r}; write a product with *")
        else:
            hint = "; write decimals with a point" if found == "," else ""
            raise self.error(f"{found!r} does not belong there{hint}")

    def sum(self) -> Tree:
        formula = self.product()
        while sign := self.take("+", "-"):
            formula = Tree.of(OPERATORS[sign], formula, self.product())
            self.require_small(formula.size)
        return formula

    def product(self) -> Tree:
        formula = self.signed()
        while sign := self.take("*", "/"):
            formula = Tree.of(OPERATORS[sign], formula, self.signed())
            self.require_small(formula.size)
        return formula

    def signed(self) -> Tree:
        self.nesting += 1
        if self.nesting > MAX_DEPTH + 20:
            raise self.error(f"it is nested more than {MAX_DEPTH} deep")
        if sign := self.take("-", "+", "√"):
            formula = self.signed()
            head = formula.nodes[0]
            if sign == "√":
                formula = Tree.of(SQRT, formula)
            elif sign == "-":
                formula = Tree.of(-head) if isinstance(head, float) and head else Tree.of(NEG, formula)
        else:
            formula = self.atom()
            if self.take("^", "**"):
                formula = power(formula, self.exponent())
        self.require_small(formula.size)
        self.nesting -= 1
        return formula

    def exponent(self) -> Tree:
        exponent = self.signed()
        value = math.nan if exponent.variables else exponent()
        return Tree.of(value) if math.isfinite(value) else exponent

    def atom(self) -> Tree:
        if not self.tokens:
            raise self.error("it ends where a number or a variable should follow")
        token, kind = self.tokens.pop()
        if kind == "number":
            if not math.isfinite(float(token)):
                raise self.error(f"the number {token[:20]} is too large")
            return Tree.of(float(token))
        if kind == "name":
            return self.named(token)
        if token == HOLE:
            return Tree.of(HOLE)
        if token not in "(|":
            raise self.error(f"{token!r} stands where a number or a variable should")
        inner = self.sum()
        self.expect(")" if token == "(" else "|")
        return inner if token == "(" else Tree.of(ABS, inner)

    def takes_parameter(self, name: str) -> bool:
        """Whether `name(` begins a variable with a parameter, such as `value(60)`.

        A problem's variables say so themselves. If no variables are given, it does when a lone number follows.
        """
        if isinstance(self.variables, Mapping):
            return name in self.variables and bool(self.variables[name].parameters)
        ahead = "".join(kind or text for text, kind in self.tokens[:-4:-1])
        return not self.variables and ahead.startswith(("number)", "-number)"))

    def named(self, name: str) -> Tree:
        op = self.functions.get(name) or self.functions.get(name.lower())
        alias = _ALIASES.get(name, name)
        variable = (
            alias if not self.variables or (name not in self.variables and alias in self.variables) else name
        )
        if not self.take("("):
            if op is LOG and self.tokens and self.tokens[-1][1]:  # Papers print "ln t".
                return Tree.of(LOG, self.signed())
            if op is not None and variable not in self.variables:
                raise self.error(f"{name} needs brackets, as in {name}(n)")
            return Tree.of(variable)
        if op is None and self.takes_parameter(name):
            parameter = self.sum()
            self.expect(")")
            if parameter.size > 1 or not isinstance(parameter.nodes[0], float | str):
                raise self.error(f"{name} takes one number, as in {name}(60)")
            return Tree.of(Parametrised(name, parameter.nodes[0]))
        if op is None:
            if variable in self.variables:
                raise self.error(f"an operator is missing after {name!r}; write a product with *")
            raise unknown("function", name, self.functions)
        operands = [self.sum()]
        while self.take(","):
            operands.append(self.sum())
        self.expect(")")
        while op.commutes and len(operands) > 2:
            operands[:2] = [Tree.of(op, *operands[:2])]
        if len(operands) != op.arity:
            raise self.error(f"{name} takes {op.arity} operand{'s' * (op.arity > 1)}, not {len(operands)}")
        return Tree.of(op, *operands)

"""An immutable expression tree, evaluated in the order written. `Formula` adds text, sympy and rewrites to it."""

import functools
from collections.abc import Callable, Container, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, Self

from formulasmith.errors import FormulasmithError, require_choice
from formulasmith.formulas.operators import Operator
from formulasmith.formulas.variables import Symbol, Variables


@dataclass(frozen=True, slots=True, repr=False)
class Parametrised:
    """A variable with a parameter, such as `value(60)`. All such variables in a formula share one parameter."""

    variable: str
    parameter: float | str
    """A number, or the name of a constant that has no value yet."""

    def __str__(self) -> str:
        shown = (
            self.parameter
            if isinstance(self.parameter, str)
            else repr(self.parameter + 0.0).removesuffix(".0")
        )
        return f"{self.variable}({shown})"

    def __repr__(self) -> str:
        return repr(str(self))


Leaf = str | Parametrised | float
Node = Operator | Leaf
Nodes = tuple[Node, ...]


def without_parameter(node: Node) -> Node:
    return node.variable if isinstance(node, Parametrised) else node


def subtree_end(nodes: Nodes, start: int) -> int:
    """The index just after the subtree that begins at `start`."""
    missing = 1
    while missing:
        node = nodes[start]
        missing += node.arity - 1 if isinstance(node, Operator) else -1
        start += 1
    return start


@dataclass(frozen=True, slots=True, repr=False)
class Tree:
    """The structure of a formula. A method that builds a tree returns the class that it was called on."""

    nodes: Nodes
    """Operators, variable names and constants, in prefix order."""
    symbols: Mapping[str, Symbol] | None = field(default=None, compare=False)
    """How `pretty`, `latex` and `mathml` print its variables. By default, as papers on bandits do."""

    def __post_init__(self) -> None:
        if type(self.nodes) is not tuple:
            raise FormulasmithError("Make a formula with formulasmith.parse, as in parse('mean + 2/n').")

    @classmethod
    def of(cls, head: Node, *operands: Tree) -> Self:
        """The tree with `head` at its root and `operands` below it."""
        if isinstance(head, int | float):
            head = head + 0.0  # -0.0 equals 0.0, so only one of them may be a constant.
        return cls(sum([operand.nodes for operand in operands], (head,)))

    @property
    def size(self) -> int:
        return len(self.nodes)

    @property
    def depth(self) -> int:
        return self.fold(lambda _: 1, lambda _, *depths: 1 + max(depths))

    @property
    def operands(self) -> tuple[Self, ...]:
        found, start = [], 1
        while start < self.size:
            found.append(self.subtree(start))
            start += found[-1].size
        return tuple(found)

    @property
    def variables(self) -> tuple[str, ...]:
        """The names that the formula uses, in order of first use, and then its parameter if that is a name."""
        parameters = [node.parameter for node in self.nodes if isinstance(node, Parametrised)]
        names = (*map(without_parameter, self.nodes), *parameters)
        return tuple(dict.fromkeys([name for name in names if isinstance(name, str)]))

    @property
    def parameter(self) -> float | None:
        """The number that its parametrised variables share."""
        parameters = (node.parameter for node in self.nodes if isinstance(node, Parametrised))
        return next((value for value in parameters if not isinstance(value, str)), None)

    def with_parameter(self, value: float | str | None, takers: Container[str] = ()) -> Self:
        """The formula with `value` as its parameter, which bare variables named in `takers` also receive.

        A value of None changes nothing.
        """
        if value is None:
            return self
        return type(self)(
            tuple(
                Parametrised(str(without_parameter(node)), value)
                if isinstance(node, Parametrised) or node in takers
                else node
                for node in self.nodes
            )
        )

    def written_for(self, variables: Variables) -> Self:
        """The same formula, printed with a problem's own symbols."""
        return type(self)(
            self.nodes, {name: found.symbol for name, found in variables.items() if found.symbol}
        )

    @property
    def constants(self) -> tuple[float, ...]:
        return tuple([node for node in self.nodes if isinstance(node, float)])

    @property
    def shape(self) -> Nodes:
        """The nodes without the values of constants and parameters. Formulas that differ only in those share it."""
        return tuple(
            [
                0.0 if isinstance(n, float) else n.variable if isinstance(n, Parametrised) else n
                for n in self.nodes
            ]
        )

    def fold[T](self, leaf: Callable[[Leaf], T], branch: Callable[..., T]) -> T:
        """Combine bottom-up: `leaf(node)` at the leaves, `branch(operator, *results)` above them."""
        stack: list[T] = []
        for node in reversed(self.nodes):
            if not isinstance(node, Operator):
                stack.append(leaf(node))
            elif node.arity == 1:
                stack.append(branch(node, stack.pop()))
            else:
                stack.append(branch(node, stack.pop(), stack.pop()))
        return stack[0]

    def subtree(self, start: int) -> Self:
        return type(self)(self.nodes[start : subtree_end(self.nodes, start)])

    def with_subtree(self, start: int, subtree: Tree) -> Self:
        return type(self)(self.nodes[:start] + subtree.nodes + self.nodes[subtree_end(self.nodes, start) :])

    def with_constants(self, values: Iterable[float]) -> Self:
        supply = iter(values)
        return type(self)(
            tuple([float(next(supply)) + 0.0 if isinstance(n, float) else n for n in self.nodes])
        )

    def substitute(self, values: Mapping[str, Tree | float]) -> Self:
        nodes: list[Node] = []
        for node in self.nodes:
            if isinstance(node, Parametrised) and isinstance(
                number := values.get(str(node.parameter)), int | float
            ):
                nodes.append(Parametrised(node.variable, float(number)))
            elif isinstance(node, str) and node in values:
                value = values[node]
                nodes += value.nodes if isinstance(value, Tree) else [float(value) + 0.0]
            else:
                nodes.append(node)
        return type(self)(tuple(nodes))

    def expand(self) -> Self:
        """The same formula with the user's own operators written out, and no parameters."""
        if {UserOperator, Parametrised}.isdisjoint(map(type, self.nodes)):
            return self
        return type(self)(self.fold(lambda leaf: Tree.of(without_parameter(leaf)), _write_out).nodes)

    def require_variables(self, known: Iterable[str]) -> None:
        options = list(known)
        for name in self.variables:
            require_choice("variable", name, options)

    def __call__(self, /, **values: float) -> float:
        """The value at one state. Names that the formula does not use are ignored."""
        try:
            return self.fold(
                lambda leaf: leaf if isinstance(leaf, float) else float(values[str(without_parameter(leaf))]),
                lambda op, *operands: op.apply(*operands),
            )
        except KeyError:
            missing = [name for name in self.variables if name not in values]
            raise FormulasmithError(f"Give a value for {', '.join(missing)}.") from None
        except TypeError, ValueError:
            raise FormulasmithError(
                "Give one number for each variable. For arrays, use lambdify()."
            ) from None


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class UserOperator(Operator):
    """An operator that a user defined by a formula. It counts as one node."""

    parameters: tuple[str, ...]
    body: Tree

    def __reduce__(self) -> tuple[Any, ...]:
        return define_operator, (self.name, self.parameters, self.body)


@functools.cache
def define_operator(name: str, parameters: tuple[str, ...], body: Tree) -> UserOperator:
    def apply(*operands: float) -> float:
        return body(**dict(zip(parameters, operands, strict=True)))

    return UserOperator(name, len(parameters), apply, parameters=parameters, body=body)


def _write_out(op: Operator, *operands: Tree) -> Tree:
    if isinstance(op, UserOperator):
        return op.body.substitute(dict(zip(op.parameters, operands, strict=True)))
    return Tree.of(op, *operands)

"""What the user asks of a search. Together with the problem and a number of generations, it fixes the result."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from formulasmith.errors import FormulasmithError, require_choice
from formulasmith.evaluate.core.episodes import MAX_SEED
from formulasmith.evaluate.core.model import Model
from formulasmith.evaluate.core.policies import bare_name
from formulasmith.evaluate.core.task import Task
from formulasmith.formulas.formula import Formula, listed_formulas, parse, text_of
from formulasmith.formulas.operators import OPERATORS, Operator
from formulasmith.formulas.parsing import HOLE, parse_operator
from formulasmith.formulas.variables import Variable, Variables
from formulasmith.grammar.grammar import DEFAULT_OPERATORS, Grammar
from formulasmith.grammar.template import Template


def _split(value: Any) -> Any:
    return value.replace(",", " ").split() if isinstance(value, str) else value


def _texts(value: Any) -> Any:
    return [*map(text_of, listed_formulas(value))]


def _pairs(value: Any) -> Any:
    return dict(pair.partition("=")[::2] for pair in _split(value)) if isinstance(value, str) else value


Names = Annotated[tuple[str, ...], BeforeValidator(_split)]
Texts = Annotated[tuple[str, ...], BeforeValidator(_texts)]


class Settings(Model):
    seed: int = Field(0, ge=0, le=MAX_SEED)
    method: Literal["evolution", "exhaustive", "random"] = "evolution"
    max_size: int = 20
    variables: Names | None = None
    forbid: Names = ()
    require: Names = ()
    operators: Names | None = None
    define: Texts = Field((), max_length=20)
    constants: Annotated[tuple[float, ...], BeforeValidator(_split), Field(max_length=50)] | None = None
    max_depth: int | None = None
    nesting: Annotated[dict[str, Annotated[int, Field(ge=0)]], BeforeValidator(_pairs)] = {}
    template: str = HOLE
    start: Texts = ()
    rising: Names = ()
    criterion: str = "mean"
    size_penalty: float = Field(0.0, ge=0)
    width: int = Field(8, ge=1, le=1024)
    """How many generations are bred at once, and so how many workers the search can keep busy."""

    def __hash__(self) -> int:
        return hash(self.model_dump_json())

    def read(self, text: str, variables: Variables) -> Formula:
        """Parse a formula that may use the operators in `define`."""
        return parse(text, variables, [*map(parse_operator, self.define)])

    def grammar(self, task: Task) -> Grammar:
        own = [parse_operator(text) for text in self.define]
        operators: dict[str, Operator] = OPERATORS | {op.name: op for op in own}
        for name in (*(self.variables or ()), *self.require, *self.rising):
            require_choice("variable", name, task.variables)
        for name in (*(self.operators or ()), *self.nesting):
            require_choice("operator", name, operators)
        for name in self.forbid:
            require_choice("variable or operator", name, [*task.variables, *operators])
        template = Template(self.read(self.template, {**task.variables, HOLE: Variable(HOLE)}))
        if self.method == "exhaustive" and template.holes > 1:
            raise FormulasmithError(
                "An exhaustive search takes a template with one ?. Use evolution for more."
            )
        variables = task.search_variables if self.variables is None else self.variables
        chosen = DEFAULT_OPERATORS if self.operators is None else [operators[name] for name in self.operators]
        grammar = Grammar(
            tuple(name for name in dict.fromkeys((*variables, *self.require)) if name not in self.forbid),
            tuple(op for op in dict.fromkeys((*chosen, *own)) if op.name not in self.forbid),
            None if self.constants is None else tuple(value + 0.0 for value in self.constants),
            self.max_size,
            self.max_depth,
            self.require,
            {operators[name]: limit for name, limit in self.nesting.items()},
            template,
            {name: found.parameters for name, found in task.variables.items() if found.parameters},
        )
        for text in self.start:
            if (name := bare_name(text)) in task.baselines and name not in task.variables:
                raise FormulasmithError(
                    f"{name} is a baseline, so leave it out of --start. A search starts from those that are formulas."
                )
            if objection := grammar.objection(self.read(text, task.variables)):
                raise FormulasmithError(f"The search cannot start from {text!r}: {objection}.")
        return grammar

"""What can be scored: a formula or a baseline, and families of them with constants left open."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple

from formulasmith.errors import FormulasmithError, require_between, require_choice, unknown
from formulasmith.formulas.formula import Formula, parse
from formulasmith.formulas.latex import latex_text
from formulasmith.formulas.printing import number_text
from formulasmith.formulas.variables import Variables

GREEDY = "greedy"
OPTIMAL = "optimal"
LONGEST_LABEL = 70


class Policy(NamedTuple):
    """A formula, and the rule by which a task turns its values into a choice."""

    formula: Formula
    rule: str = GREEDY
    settings: tuple[float, ...] = ()
    """The values of the rule's parameters, in its family's order. The greedy rule has none."""
    baseline: str = ""
    """The baseline's name, or "" for a plain formula."""
    given: tuple[tuple[str, float], ...] = ()
    """The baseline's parameters that were not left at their defaults."""
    played: Formula | None = None
    """The user's formula, when a baseline's rule is applied to one, as in `softmax(mean + 1/n)`."""
    values: tuple[tuple[str, float], ...] = ()
    """The values that were passed to `Family.policy` to make this policy."""

    @property
    def size(self) -> int | None:
        """The formula's number of nodes, or None for a baseline that is not a formula."""
        return self.formula.size if self.rule == GREEDY or self.played else None

    @property
    def pretty(self) -> str:
        """A run may recommend a formula or a baseline, so a Policy prints in the same ways as a Formula."""
        return self.formula.pretty if self.rule == GREEDY else str(self)

    @property
    def latex(self) -> str:
        return self.formula.latex if self.rule == GREEDY else rf"\textrm{{{latex_text(str(self))}}}"

    def __repr__(self) -> str:
        return f"Policy({str(self)!r})"

    def __str__(self) -> str:
        if not self.baseline:
            return str(self.formula)
        parts = [str(self.played)] if self.played else []
        parts += [f"{name}={number_text(value)}" for name, value in self.given]
        return f"{self.baseline}({', '.join(parts)})" if parts else self.baseline


def short_name(baseline: str) -> str:
    """A baseline's text, without its parameters if they make it too long for a label."""
    return baseline if len(baseline) <= LONGEST_LABEL else baseline.partition("(")[0]


def bare_name(baseline: str) -> str:
    """The baseline's name without its parameters, for a sentence or a legend."""
    return baseline.partition("(")[0]


class Parameter(NamedTuple):
    """A named constant of a family: its default, its bounds and the scale on which it is tuned."""

    default: float
    scale: Literal["log", "linear", "wide", "count", "fixed"] = "log"
    """How tuning moves the value. "wide" spans both signs and many magnitudes, "count" is whole, "fixed" is untuned."""
    low: float = 0.0
    high: float = 1e12
    origin: float = 0.0
    """The "log" scale multiplies the value's distance from this point."""

    def at(self, position: float) -> float:
        """The value at an optimiser's coordinate. 0 is the default, and 1 is a large step."""
        if self.scale == "linear":
            value = self.default + position
        elif self.scale == "count":
            value = round(self.default * math.exp(min(0.6 * position, 50)))
        elif self.scale == "log":
            value = self.origin + (self.default - self.origin) * math.exp(min(1.5 * position, 50))
        else:
            knee = abs(self.default) / 50 or 0.02
            value = knee * math.sinh(max(-50, min(math.asinh(self.default / knee) + 1.5 * position, 50)))
        return min(max(value, self.low), self.high)


def free(default: float, scale: Literal["linear", "wide"] = "wide") -> Parameter:
    """A parameter that may take either sign."""
    return Parameter(default, scale, -1e12)


@dataclass(frozen=True)
class Family:
    """Policies that differ only in named constants: a baseline, or a formula such as `mean + c/n`."""

    formula: Formula
    parameters: Mapping[str, Parameter] = field(default_factory=dict)
    rule: str = GREEDY
    """The rule that turns the formula's values into a choice. It takes the parameters' values, in order."""
    name: str = ""
    plays_any_formula: bool = False
    unsuited: str = ""
    """Why the family cannot play this problem, or "" if it can."""
    played: Formula | None = None
    given: Mapping[str, float] = field(default_factory=dict)
    """The parameter values that the user fixed, which are not tuned."""
    greedy_at: Mapping[str, float] = field(default_factory=dict)
    """The parameter values at which the rule reduces to playing the formula greedily."""

    @property
    def tunable(self) -> dict[str, Parameter]:
        return {
            name: parameter
            for name, parameter in self.parameters.items()
            if parameter.scale != "fixed" and name not in self.given
        }

    def policy(self, values: Mapping[str, float] | None = None) -> Policy:
        """The family's policy at these parameter values. The others keep their given values or their defaults."""
        given = {**self.given, **(values or {})}
        numbers = {name: float(given.get(name, spec.default)) for name, spec in self.parameters.items()}
        formula = (self.played or self.formula).substitute(numbers)
        rule = GREEDY if self.greedy_at and self.greedy_at.items() <= numbers.items() else self.rule
        settings = () if rule == GREEDY else tuple(numbers.values())
        own = self.own_constants
        shown = tuple((name, numbers[name]) for name in numbers if name in given and name not in own)
        return Policy(
            formula,
            rule,
            settings,
            self.name,
            shown,
            formula if self.played else None,
            tuple((values or {}).items()),
        )

    @property
    def own_constants(self) -> tuple[str, ...]:
        """The names in the user's formula. A parameter among them is printed in the formula, not as `name=value`."""
        return self.played.variables if self.played else () if self.name else self.formula.variables


def baseline(name: str, formula: str | Formula, rule: str = GREEDY, **parameters: Parameter) -> Family:
    return Family(parse(formula) if isinstance(formula, str) else formula, parameters, rule, name)


def name_key(name: str) -> str:
    return re.sub(r"[-_\s]", "", name.lower().replace("ε", "epsilon"))


def _is_formula(text: str, variables: Variables) -> bool:
    """Whether the text parses as a formula. That reading wins over a baseline whose name looks the same."""
    try:
        return bool(parse(text, variables))
    except FormulasmithError:
        return False


def read_family(
    text: str, baselines: Mapping[str, Family], variables: Variables, free_constants: bool = False
) -> Family:
    """Read `mean + 2/n`, `ucb1`, `ucb1(c=0.2)` or `softmax(mean + 1/n, tau=0.1)`."""
    call = re.fullmatch(r"([^()]+)(?:\((.*)\))?", text.strip(), re.DOTALL)
    by_key = {name_key(name): family for name, family in baselines.items()}
    family = by_key.get(name_key(call[1])) if call and not _is_formula(text, variables) else None
    if call is None or family is None:
        try:
            return _formula_family(text, variables, free_constants)
        except FormulasmithError:
            # A lone word that is no formula is more likely a misspelt baseline.
            if call and re.fullmatch(r"[\w-]+", call[1]) and (call[2] is None or "=" in call[2]):
                raise unknown("baseline or variable", call[1], [*baselines, *variables]) from None
            raise
    if family.unsuited:
        raise FormulasmithError(f"{family.name} {family.unsuited}.")
    positional, *named = re.split(r"(?:^|,)\s*(\w+)\s*=", call[2] or "")
    given = dict(zip(named[::2], named[1::2], strict=True))
    if positional.strip() and re.fullmatch(r"[-+.,\deE\s]+", positional):
        if len(positional.split(",")) > len(family.parameters):
            raise FormulasmithError(f"{family.name} takes {len(family.parameters)} parameters.")
        given = dict(zip(family.parameters, positional.split(","), strict=False)) | given
    elif positional.strip():
        if not family.plays_any_formula:
            raise FormulasmithError(
                f"Give {family.name}'s parameters as name=number, not {positional[:40]!r}."
            )
        inner = _formula_family(positional, variables, free_constants)
        family = replace(family, played=inner.formula, parameters={**family.parameters, **inner.parameters})
    return replace(family, given=dict(_read_parameter(family, *pair) for pair in given.items()))


def _read_parameter(family: Family, name: str, text: str) -> tuple[str, float]:
    name = name if name in family.parameters else name.lower()
    require_choice(f"parameter of {family.name}", name, family.parameters)
    try:
        value = float(text)
    except ValueError:
        raise FormulasmithError(f"{family.name}'s {name} must be a number, not {text[:40]!r}.") from None
    require_between(
        f"{family.name}'s {name}", value, family.parameters[name].low, family.parameters[name].high
    )
    if family.parameters[name].scale == "count" and not value.is_integer():
        raise FormulasmithError(f"{family.name}'s {name} must be a whole number, not {value:g}.")
    return name, value


# Longer names are not taken as constants, so that a misspelt variable is never tuned in silence.
is_constant_name = re.compile(r"(?![TN]$)[A-Za-zα-ω]_?\d*|alpha|beta|gamma|delta|theta\d*").fullmatch


def _formula_family(text: str, variables: Variables, free_constants: bool) -> Family:
    formula = parse(text, variables, strict=False)
    names = formula.variables if free_constants else ()
    constants = [name for name in names if name not in variables and is_constant_name(name)]
    formula.require_variables([*variables, *constants])
    return Family(formula, dict.fromkeys(constants, free(1.0)))
